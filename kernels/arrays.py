"""The type of a NumPy array, apart from the kernels so that naming it does not load Numba."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
