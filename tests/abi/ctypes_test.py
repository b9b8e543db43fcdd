"""The ctypes binding against the header, and the library against both."""

import ctypes
import itertools
import os
import random
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import gemmsmith_ctypes as gs

INCLUDE = Path(__file__).resolve().parents[2] / "include"
HEADER = (INCLUDE / "gemmsmith/gemmsmith.h").read_text()


class Exports(unittest.TestCase):
    def setUp(self):
        command = [os.environ["NM"], "-DC", "--defined-only", os.environ["GEMMSMITH_LIBRARY"]]
        lines = subprocess.check_output(command, text=True).splitlines()
        self.symbols = {line.split(maxsplit=2)[2] for line in lines}

    def test_the_header_the_library_and_the_binding_have_the_same_functions(self):
        declared = set(re.findall(r"GEMMSMITH_EXPORT [^(]*?(gs_\w+)\(", HEADER))
        self.assertEqual({name for name in self.symbols if name.startswith("gs_")}, declared)
        self.assertEqual(set(gs.PROTOTYPES), declared)

    def test_nothing_but_the_api_is_exported(self):
        declarations = "".join(header.read_text() for header in INCLUDE.glob("gemmsmith/*.h"))
        functions = "|".join(re.findall(r"^GEMMSMITH_EXPORT [^(]*?(\w+)\(", declarations, re.M))
        api = re.compile(
            r"gs_\w+|(typeinfo|typeinfo name|vtable) for gemmsmith::Error"
            r"|gemmsmith::(Context|Conv|Gemm|Quantizer|Error)::~?\w+[(\[].*"
            rf"|gemmsmith::({functions})[(\[].*"
        )
        self.assertEqual([name for name in self.symbols if not api.fullmatch(name)], [])


class Layouts(unittest.TestCase):
    def assert_in_c(self, conditions):
        lines = ['#include "gemmsmith/gemmsmith.h"']
        lines += [f'_Static_assert({condition}, "{condition}");' for condition in conditions]
        command = [os.environ["CC"], "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-"]
        result = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_structs(self):
        names = re.findall(r"typedef struct (gs_\w+) \{", HEADER)
        self.assertIn("gs_problem", names)
        conditions = []
        for name in names:
            struct = getattr(gs, name.removeprefix("gs_").title().replace("_", ""))
            conditions.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
            for field, ctype in struct._fields_:
                member = f"(({name}*)0)->{field}"
                is_real = int(ctype in (ctypes.c_float, ctypes.c_double))
                conditions += [
                    f"offsetof({name}, {field}) == {getattr(struct, field).offset}",
                    f"sizeof({member}) == {ctypes.sizeof(ctype)}",
                    f"_Generic({member}, float: 1, double: 1, default: 0) == {is_real}",
                ]
        self.assert_in_c(conditions)

    def test_constants(self):
        constants = {f"GS_{status.name}": status.value for status in gs.Status}
        constants["GS_MAX_OPERANDS"] = gs.MAX_OPERANDS
        enums = gs.Type, gs.Scaling, gs.Granularity, gs.Extent, gs.Gating, gs.Form, gs.Axis
        for enum in (*enums, gs.Switch):
            constants |= {f"GS_{enum.__name__.upper()}_{x.name}": x.value for x in enum}
        constants |= {f"GS_ON_MISS_{x.name}": x.value for x in gs.OnMiss}
        self.assertEqual({*constants, "GS_UNSET"}, set(re.findall(r"\bGS_\w+", HEADER)))
        conditions = [f"{name} == {value}" for name, value in constants.items()]
        self.assert_in_c([*conditions, f"GS_UNSET + 1 == {gs.UNSET + 1}"])

    def test_a_misspelt_field_is_refused(self):
        with self.assertRaisesRegex(AttributeError, "no field stage"):
            gs.Options(stage=4)


class Products(unittest.TestCase):
    def compile(self, problem, method=gs.Context.compile):
        with tempfile.TemporaryDirectory() as cache:
            try:
                return method(gs.Context("cpu", cache), problem)
            except gs.Error as error:
                if error.status == gs.Status.UNAVAILABLE:
                    self.skipTest(str(error))
                raise

    def test_each_a_with_each_b(self):
        side, m, n, k = 3, 4, 5, 19
        rng = random.Random(1)
        a, b = (
            (ctypes.c_int8 * (side * rows * k))(*rng.choices(range(-128, 128), k=side * rows * k))
            for rows in (m, n)
        )
        size = side * side * m * n
        d = (ctypes.c_int32 * (size + 1))(*[2**30] * (size + 1))
        problem = gs.Problem(m=gs.up_to(8), n=n, k=k, a=gs.Type.INT8, form=gs.Form.STRIDED)
        problem.batch, problem.inner_batch = gs.exactly(side), side
        problem.a_layout, problem.b_layout = gs.Layout(inner_stride=0), gs.Layout(batch_stride=0)

        address = ctypes.addressof
        self.compile(problem).launch(gs.Args(m=m, a=address(a), b=address(b), d=address(d)))

        expected = [
            sum(a[(i * m + row) * k + x] * b[(j * n + column) * k + x] for x in range(k))
            for i, j, row, column in itertools.product(*map(range, (side, side, m, n)))
        ]
        self.assertEqual(list(d), [*expected, 2**30])

    def test_a_quantiser_feeds_a_gated_product(self):
        floats, address = (ctypes.c_float * 4), ctypes.addressof
        x, q, scale_a = floats(254, -4, 2, 127), (ctypes.c_int8 * 4)(), floats()
        problem = gs.QuantizerProblem(m=gs.up_to(4), k=2, x=gs.Type.F32, q=gs.Type.INT8)
        quantizer = self.compile(problem, gs.Context.compile_quantizer)
        quantizer.launch(gs.QuantizerArgs(m=2, x=address(x), q=address(q), scale=address(scale_a)))
        self.assertEqual((list(q), list(scale_a)), ([127, -2, 2, 127], [2, 1, 0, 0]))

        b, scale_b, shift, d = (ctypes.c_int8 * 4)(0, 1, 1, 0), floats(1, 3), floats(5, 7), floats()
        problem = gs.Problem(m=gs.exactly(2), n=2, k=2, a=gs.Type.INT8, d=gs.Type.F32)
        problem.scaling, problem.epilogue = gs.Scaling.ROW, b"relu(gate) * up + shift[m]"
        problem.operands[0] = gs.NamedOperand(name=b"shift")
        args = gs.Args(a=address(q), b=address(b), d=address(d), operands=(address(shift),))
        args.scale_a, args.scale_b = address(scale_a), address(scale_b)
        self.compile(problem).launch(args)
        self.assertEqual(list(d), [5, 127 * 6 + 7, 0, 0])

    def test_a_transposed_convolution_with_channels_last(self):
        batch, inputs, outputs, height, width, kh, kw = sizes = 2, 3, 4, 2, 5, 3, 2
        x_count, y_count = (
            batch * height * width * inputs,
            batch * height * kh * width * kw * outputs,
        )
        counts = {"x": x_count, "y": y_count, "weight": inputs * outputs * kh * kw, "bias": outputs}
        counts |= {f"d{name}": count for name, count in counts.items()}
        rng = random.Random(1)
        t = {
            name: (ctypes.c_float * n)(*rng.choices(range(-9, 9), k=n))
            for name, n in counts.items()
        }
        problem = gs.ConvProblem(batch=gs.up_to(4), in_channels=inputs, out_channels=outputs)
        problem.dims, problem.x_size, problem.kernel = 2, (height, width), (kh, kw)
        problem.type = gs.Type.F32
        problem.transposed = problem.channels_last = problem.bias = problem.gradients = True

        conv = self.compile(problem, gs.Context.compile_conv)
        t["workspace"] = ctypes.create_string_buffer(conv.workspace_bytes)
        for launch, struct in (conv.forward, gs.ConvArgs), (conv.backward, gs.ConvGradientArgs):
            tensors = {name: ctypes.addressof(x) for name, x in t.items() if hasattr(struct, name)}
            launch(struct(batch=batch, **tensors))

        y = [t["bias"][i % outputs] for i in range(y_count)]
        dx, dweight = [0] * x_count, [0] * counts["weight"]
        for n, i, o, h, w, p, q in itertools.product(*map(range, sizes)):
            at_x = ((n * height + h) * width + w) * inputs + i
            at_y = (((n * height + h) * kh + p) * width * kw + w * kw + q) * outputs + o
            at_weight = ((i * outputs + o) * kh + p) * kw + q
            y[at_y] += t["x"][at_x] * t["weight"][at_weight]
            dx[at_x] += t["dy"][at_y] * t["weight"][at_weight]
            dweight[at_weight] += t["dy"][at_y] * t["x"][at_x]
        dbias = [sum(t["dy"][o::outputs]) for o in range(outputs)]
        self.assertEqual(
            [list(t[name]) for name in ("y", "dx", "dweight", "dbias")], [y, dx, dweight, dbias]
        )

    def test_an_error_carries_its_status_and_message(self):
        with self.assertRaisesRegex(gs.Error, "n is -1") as raised:
            self.compile(gs.Problem(n=-1))
        self.assertEqual(raised.exception.status, gs.Status.INVALID_ARGUMENT)


if __name__ == "__main__":
    unittest.main()
