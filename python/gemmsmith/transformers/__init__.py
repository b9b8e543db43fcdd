"""gemmsmith in Hugging Face's Transformers. `gemmsmith.torch.swap` loads this when it is needed."""

import importlib.metadata

#: The first release whose layers the tests have checked, and the first that may differ from those.
VERSIONS = (5, 17), (6, 0)


def is_supported() -> bool:
    major, minor = importlib.metadata.version("transformers").split(".")[:2]
    return VERSIONS[0] <= (int(major), int(minor)) < VERSIONS[1]
