"""The C header against the released one and the C++ headers, and the library against them all."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"
RELEASED = Path(__file__).resolve().parent / "released"


def code(folder, pattern="gemmsmith.h"):
    return re.sub(r"//.*", "", "".join(x.read_text() for x in folder.glob(f"gemmsmith/{pattern}")))


def functions(folder):
    """Each declaration of the C header, by its name."""
    found = re.findall(r"GEMMSMITH_EXPORT ([^(]*?(gs_\w+)\([^;]*);", code(folder))
    return {name: " ".join(declaration.split()) for declaration, name in found}


def evaluate(expressions, folder):
    """Their values in a C program that takes its header from `folder`."""
    lines = [f'printf("%lld\\n", (long long)({x}));' for x in expressions]
    source = '#include <stdio.h>\n#include "gemmsmith/gemmsmith.h"\nint main(void) {'
    with tempfile.TemporaryDirectory() as scratch:
        command = [os.environ["CC"], f"-I{folder}", f"-I{INCLUDE}", "-xc", "-", f"-o{scratch}/a"]
        subprocess.run(command, input="\n".join([source, *lines, "}"]), text=True, check=True)
        values = subprocess.check_output(f"{scratch}/a").split()
    return dict(zip(expressions, map(int, values), strict=True))


class Abi(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        command = [os.environ["NM"], "-DC", "--defined-only", os.environ["LIBRARY"]]
        lines = subprocess.check_output(command, text=True).splitlines()
        self.symbols = {line.split(maxsplit=2)[2] for line in lines}

    def test_the_library_has_the_headers_functions_and_those_have_not_changed(self):
        now, released = functions(INCLUDE), functions(RELEASED)
        self.assertEqual({name for name in self.symbols if name.startswith("gs_")}, set(now))
        self.assertIn("gs_launch", released)
        self.assertEqual({name: now.get(name) for name in released}, released)

    def test_nothing_but_the_api_is_exported(self):
        headers = code(INCLUDE, "*.h")
        classes = "|".join(re.findall(r"class GEMMSMITH_EXPORT (\w+)", headers))
        free = "|".join(re.findall(r"^GEMMSMITH_EXPORT [^(]*?(\w+)\(", headers, re.M))
        api = re.compile(
            r"gs_\w+|(typeinfo|typeinfo name|vtable) for gemmsmith::Error"
            rf"|gemmsmith::({classes})::~?\w+[(\[].*|(std::.* )?gemmsmith::({free})[(\[<].*"
        )
        self.assertEqual([name for name in self.symbols if not api.fullmatch(name)], [])

    def test_the_released_structs_and_constants_are_a_prefix_of_ours(self):
        facts = re.findall(r"\bGS_\w+", code(RELEASED))
        for struct, body in re.findall(r"typedef struct (gs_\w+) \{(.*?)\}", code(RELEASED), re.S):
            members = re.findall(r"(\w+)(?:\[\w+\])?[,;]", re.sub(r"\)\(.*\)|\(\*", "", body))
            if members[0] != "size" and struct != "gs_counters":
                facts.append(f"sizeof({struct})")
            for name in members:
                member = f"(({struct}*)0)->{name}"
                is_real = f"_Generic({member}, float: 1, double: 1, default: 0)"
                facts += f"offsetof({struct}, {name})", f"sizeof({member})", is_real
        self.assertIn("offsetof(gs_context_options, warn)", facts)
        self.assertEqual(evaluate(facts, INCLUDE), evaluate(facts, RELEASED))

    def test_c_has_each_enumerator_of_cpp_in_its_place(self):
        in_cpp = dict(re.findall(r"enum class (\w+) \{(.*?)\}", code(INCLUDE, "*.h"), re.S))
        in_c = dict(re.findall(r"int32_t gs_(\w+);\s*enum \{(.*?)\}", code(INCLUDE), re.S))
        del in_c["switch"]
        self.assertIn("scaling", in_c)
        for name, constants in in_c.items():
            prefix = "GS_" if name == "status" else f"GS_{name.upper()}_"
            enumerators = in_cpp[name.title().replace("_", "")].upper().replace(",", " ").split()
            self.assertEqual(
                constants.replace(f"{prefix}UNSET,", "").replace(",", " ").split(),
                [prefix + x for x in enumerators],
            )


if __name__ == "__main__":
    unittest.main()
