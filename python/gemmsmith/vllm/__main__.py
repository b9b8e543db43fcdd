"""Commands for gemmsmith under vLLM. They need the GPUs that a server would."""

import argparse
import json
import sys
from pathlib import Path

from gemmsmith import Error
from gemmsmith.vllm._precompile import precompile
from gemmsmith.vllm.bench.models import MODELS
from gemmsmith.vllm.bench.race import race


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"it is {text!r}. Use an integer of 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m gemmsmith.vllm", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    about = "fill a cache with the kernels of a model; further flags are those of vllm serve"
    fill = commands.add_parser("precompile", help=about, description=about, allow_abbrev=False)
    fill.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    fill.add_argument("--cache-dir", type=Path, required=True)

    about = "time vLLM with gemmsmith and without, on one GPU"
    bench = commands.add_parser("bench", help=about, description=about)
    known = f"a checkpoint, or with random weights one of {', '.join(MODELS)}"
    bench.add_argument("models", nargs="+", metavar="MODEL", help=known)
    bench.add_argument("--layers", type=_count, help="fewer layers, to start sooner")
    bench.add_argument("--rounds", type=_count, default=3, help="each figure is their median")
    bench.add_argument("--llm", type=json.loads, default={}, help="keywords of vllm.LLM, as JSON")
    return parser


def main() -> None:
    parser = _parser()
    given, flags = parser.parse_known_args()
    try:
        if given.command == "precompile":
            precompile(given.model, given.cache_dir, flags)
        elif flags:
            parser.error(f"unrecognized arguments: {' '.join(flags)}")
        else:
            race(given.models, given.layers, given.rounds, given.llm)
    except Error as error:
        sys.exit(f"gemmsmith: {error}")


if __name__ == "__main__":
    main()
