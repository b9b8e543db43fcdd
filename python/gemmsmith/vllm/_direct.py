"""Has Inductor's code call an operator's function itself.

PyTorch's dispatcher would add to the host's cost of each call.
"""

from collections.abc import Callable
from typing import Any

from torch._inductor.codegen import custom_extern_kernel_codegen as custom
from torch._inductor.virtualized import V


def call_directly(operator: Any, function: Callable[..., Any]) -> None:
    alias = str(operator).replace(".", "_")

    def write_call(node: Any, write_line: Callable[[str], None]) -> None:
        line = f"from {function.__module__} import {function.__name__} as {alias}"
        V.graph.wrapper_code.add_import_once(line)
        write_line(f"{node.get_name()} = {alias}({', '.join(node.codegen_args())})")

    custom.CUSTOM_EXTERN_KERNEL_CODEGEN[f"torch.ops.{operator}"] = custom.CustomCodegen(write_call)
