"""Checks and times gemmsmith beside what a user would run instead, on the same inputs.

A run needs an H100 or H200, gemmsmith's Python package, PyTorch, Triton, g++ and the CUDA toolkit.
DeepGEMM, Humming and vLLM's own kernels are entered if they are installed, as with vLLM. Times are
microseconds a call, and `floor` is the least that an H100 allows, or 0 where it is not known.
"""

import argparse
import os
from pathlib import Path
from subprocess import CalledProcessError

import results
from cases import COMPARISONS, SUITES


def main() -> None:
    parser = argparse.ArgumentParser("yardstick", description=__doc__)
    add = parser.add_argument
    choice = f"default: all of {', '.join(SUITES)}. Only if named: {', '.join(COMPARISONS)}"
    add("suites", nargs="*", metavar="SUITE", help=choice)
    add("--target", help="what gemmsmith compiles for; default: sm_90a")
    add("--no-dependent-launch", action="store_true", help="also enter gemmsmith without it")
    add("--json", type=Path, metavar="FILE", help="write every time here, after each suite")
    add("--table", type=Path, nargs="+", metavar="FILE", help="only tabulate what --json wrote")
    args = parser.parse_args()
    names, known = args.suites or list(SUITES), [*SUITES, *COMPARISONS]
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no suite {unknown[0]}. There are {', '.join(known)}")
    if args.json and (args.json.is_dir() or not os.access(args.json.parent, os.W_OK)):
        parser.error(f"cannot write {args.json}")
    if args.target:
        os.environ["GEMMSMITH_BENCH_TARGET"] = args.target

    try:
        if args.table:
            print(results.table([results.read(path) for path in args.table]))
            return
        import suites  # Not before, since it needs PyTorch.

        run = suites.start(names)
    except (CalledProcessError, ImportError, OSError, RuntimeError, ValueError) as error:
        parser.exit(1, f"yardstick: {error}\n")
    suites.run_suites(run, names, args.no_dependent_launch, args.json)


if __name__ == "__main__":
    main()
