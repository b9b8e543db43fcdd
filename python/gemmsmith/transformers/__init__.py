"""gemmsmith in Hugging Face's Transformers. `gemmsmith.torch.swap` loads this when it is needed."""

import os
import signal
import sys
from typing import Any

from gemmsmith import Error

#: The first release whose layers the tests have checked, and the first that may differ from those.
VERSIONS = (5, 17), (6, 0)

_MOST_SECONDS = 120


def is_supported() -> bool:
    import transformers

    major, minor = transformers.__version__.split(".")[:2]
    return VERSIONS[0] <= (int(major), int(minor)) < VERSIONS[1]


def _require_support() -> None:
    if not is_supported():
        oldest, limit = (".".join(map(str, version)) for version in VERSIONS)
        raise Error(f"Transformers must be {oldest} or later, and before {limit}.", "unsupported")


def load(name: str | os.PathLike[str], model_class: Any = None, **keywords: Any) -> Any:
    """As `model_class.from_pretrained`, and then `swap`. The default class is a causal model's.

    The weights of a quantised checkpoint stay packed, and need no other package's kernels. This
    loader has run only on the CPU.
    """
    _require_support()
    from gemmsmith.transformers import _quantizer

    return _quantizer.load(os.fspath(name), model_class, keywords)


def _print_inventory() -> None:
    """`gemmsmith precompile --model` runs this, and shows the last line of an error."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    signal.alarm(_MOST_SECONDS)
    try:
        _require_support()
        from gemmsmith.transformers._inventory import describe

        print(describe(sys.stdin.read()))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())}")
