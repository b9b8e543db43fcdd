"""The environment variable that turns the plugin on and off, and the plugin's log."""

import os

from vllm.logger import init_logger

from gemmsmith import Error

VARIABLE = "GEMMSMITH_VLLM"

#: Under vLLM's own logger, so that it follows vLLM's level and format.
logger = init_logger("vllm.gemmsmith")


def read() -> str:
    value = os.environ.get(VARIABLE) or "on"
    if value not in ("on", "off", "force"):
        raise Error(f"{VARIABLE} is {value!r}. Use on, off or force.")
    return value


def turn_off(reason: str) -> None:
    """The processes that vLLM starts later inherit this, so the warning comes once."""
    logger.warning(
        "gemmsmith leaves every layer to vLLM: %s. Upgrade gemmsmith, or set %s to force to try it "
        "anyway, or to off.",
        reason,
        VARIABLE,
    )
    os.environ[VARIABLE] = "off"
