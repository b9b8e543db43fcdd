"""Which of a model's tensors are matrices that it multiplies by, and how many weights each has."""

import re

from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils.parametrize import ParametrizationList

from gemmsmith.torch._packed_layer import PackedLinear

_NO_MATRIX = re.compile("bias|scale|zero|embed|token|pos|table")


def matrices(module: nn.Module) -> dict[int, int]:
    """The module's own, by an identity that tied weights share."""
    if isinstance(module, nn.Embedding | nn.EmbeddingBag | ParametrizationList):
        return {}
    if isinstance(module, PackedLinear):
        return {id(module): module.weight_shape.numel()}
    own = dict(module.named_parameters(recurse=False))
    sides = [getattr(module, name, None) for name in ("in_features", "out_features")]
    is_layer = isinstance(module, nn.Linear) or not any(module.children())
    if is_layer and isinstance(sides[0], int) and isinstance(sides[1], int):
        # Its weight may be packed, computed or lazy.
        return {id(own.get("weight", module)): sides[0] * sides[1]}
    return {id(x): x.numel() for name, x in own.items() if _is_matrix(name, x)}


def _is_matrix(name: str, x: Tensor) -> bool:
    return not (is_lazy(x) or _NO_MATRIX.search(name)) and sum(side > 1 for side in x.shape) > 1
