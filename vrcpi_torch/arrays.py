"""Names for the arrays that cross module boundaries."""

from typing import Any

from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]

# A network's parameters, or any other policy written down as named arrays.
Tensors = dict[str, Tensor]
