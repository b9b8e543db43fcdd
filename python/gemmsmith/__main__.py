"""Becomes the command-line program, which the wheel keeps beside the library."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from gemmsmith import _native


def main() -> NoReturn:
    program = Path(_native.__file__).parent / "bin" / "gemmsmith"
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # `precompile --model` asks Transformers through it.
    os.environ.setdefault("GEMMSMITH_PYTHON", sys.executable)
    os.execv(program, ["gemmsmith", *sys.argv[1:]])


if __name__ == "__main__":
    main()
