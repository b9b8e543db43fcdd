"""Times the planner's schedules on this GPU, and fits the cost model to them.

It writes one file of timings for each kind, and then the fitted values into coefficients.def.
Build again to use those.
"""

import argparse
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tools" / x) for x in ("bench", "yardstick")]
import measure  # noqa: E402
import schedules  # noqa: E402
from sweeps import KINDS  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="for the timings. A kind that has its file there is not timed")
    add("--fitter", type=Path, default=ROOT / "build/gemmsmith_fit", help="default: in build")
    args = parser.parse_args()
    if not args.fitter.is_file():
        parser.error(f"there is no {args.fitter}. Run tools/setup, or give --fitter")
    args.folder.mkdir(parents=True, exist_ok=True)
    files = {kind: args.folder / f"{kind}.json" for kind in KINDS}
    # All is compiled first, since a process that has started CUDA cannot fork.
    missing = {kind: list(KINDS[kind]()) for kind in KINDS if not files[kind].exists()}
    chosen = {kind: schedules.choose(cases) for kind, cases in missing.items()}
    for kind, cases in missing.items():
        print(f"Compiling for {len(cases)} {kind} problems", flush=True)
        schedules.precompile(cases, chosen[kind])
    for kind, cases in missing.items():
        print(f"Timing the {kind} problems", flush=True)
        measure.write(zip(cases, chosen[kind], strict=True), files[kind])
    definitions = ROOT / "src/plan/hopper/coefficients.def"
    sys.exit(subprocess.run([args.fitter, "--write", definitions, *files.values()]).returncode)


if __name__ == "__main__":
    main()
