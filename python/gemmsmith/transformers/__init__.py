"""gemmsmith in Hugging Face's Transformers. `gemmsmith.torch.swap` loads this when it is needed."""

import os
import signal
import sys

#: The first release whose layers the tests have checked, and the first that may differ from those.
VERSIONS = (5, 17), (6, 0)

_MOST_SECONDS = 120


def is_supported() -> bool:
    import transformers

    major, minor = transformers.__version__.split(".")[:2]
    return VERSIONS[0] <= (int(major), int(minor)) < VERSIONS[1]


def _print_inventory() -> None:
    """`gemmsmith precompile --model` runs this, and shows the last line of an error."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    signal.alarm(_MOST_SECONDS)
    try:
        if not is_supported():
            oldest, limit = (".".join(map(str, version)) for version in VERSIONS)
            sys.exit(f"it must be {oldest} or later, and before {limit}")
        from gemmsmith.transformers._inventory import describe

        print(describe(sys.stdin.read()))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")
