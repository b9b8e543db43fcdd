"""What the yardstick does without a GPU."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

YARDSTICK = Path(__file__).resolve().parents[2] / "tools/yardstick"
sys.path.append(str(YARDSTICK))


def run(suite, *times):
    rows = [{"case": "a case", "floor": 1, "us": us} for us in times]
    return json.dumps({"device": "H100", "versions": {"Triton": "3.6"}, "suites": {suite: rows}})


class Yardstick(unittest.TestCase):
    def call(self, *args, **files):
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text)
            # -S hides installed packages, PyTorch among them.
            command = [sys.executable, "-BS", "-Xutf8", YARDSTICK, *args]
            return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")

    def table(self, **files):
        done = self.call("--table", *files, **files)
        self.assertEqual(done.returncode, 0, done.stderr)
        setup, _, _, _, *rows = done.stdout.splitlines()
        self.assertEqual(setup, "H100; Triton 3.6")
        return rows

    def refuses(self, message, *args, **files):
        done = self.call(*args, **files)
        self.assertNotEqual(done.returncode, 0)
        self.assertIn(message, done.stderr)
        self.assertNotIn("Traceback", done.stderr)

    def test_every_suite_has_a_title(self):
        from cases import COMPARISONS, SUITES
        from results import TITLES

        self.assertEqual(SUITES.keys() | COMPARISONS.keys(), TITLES.keys())

    def test_every_comparison_has_its_function(self):
        from cases import COMPARISONS

        for name, module in COMPARISONS.items():
            self.assertIn(
                f"\ndef {name.replace('-', '_')}() -> ", (YARDSTICK / f"{module}.py").read_text()
            )

    def test_a_summary_needs_no_floor(self):
        from results import Row, summary

        self.assertEqual(
            summary("host", [Row("a case", 0, {"torch": 3, "gemmsmith": 2})]).split(maxsplit=1),
            ["host", "gemmsmith 1.500x, worst 1.500x, 1 of 1 cases"],
        )

    def test_speed_is_the_geometric_mean_against_the_fastest_peer(self):
        first = {"torch": 9, "cublaslt": 8, "gemmsmith": 1, "gemmsmith-serial": 2}
        second = {"torch": 2, "cublaslt": 3, "gemmsmith": 4, "gemmsmith-serial": 8}
        self.assertEqual(
            self.table(a=run("decode-bf16", first, second)),
            ["| bf16, M = 1 to 64 | 2 | **2.00x** | 0.50x | 1.00x | 0.25x |"],
        )

    def test_cases_that_were_left_out_show(self):
        times = {"cudnn": 1, "gemmsmith": 1}, {"cudnn": 2, "gemmsmith": 2}, {"cudnn": 1}, {}
        self.assertEqual(
            self.table(a=run("patch-conv", *times)),
            ["| patch convolutions | 4 | 1.00x in 2 cases | 1.00x |  |  |"],
        )

    def test_the_last_run_of_a_suite_counts(self):
        slow, level = {"torch": 1, "gemmsmith": 2}, {"torch": 1, "gemmsmith": 1}
        rows = self.table(
            a=run("patch-conv", slow), b=run("mid-bf16", slow), c=run("patch-conv", level)
        )
        self.assertEqual([row.split(" | ")[2] for row in rows], ["0.50x", "1.00x"])

    def test_bad_files_are_refused(self):
        self.refuses("No such file", "--table", "absent")
        times = [run("mid-bf16", {"torch": us}) for us in (0, "1", None, float("nan"))]
        for text in ["", "[]", "{}", run("no-suite"), *times]:
            with self.subTest(text):
                self.refuses("bad is not what --json writes", "--table", "bad", bad=text)

    def test_a_run_that_cannot_be_made_is_refused(self):
        self.refuses("there is no suite decode. There are prefill-bf16, ", "decode")
        self.refuses("cannot write absent/run.json", "--json", "absent/run.json")
        self.refuses("No module named 'torch'", "decode-bf16")


if __name__ == "__main__":
    unittest.main()
