"""Type aliases for the NumPy arrays that the runtime and its callers pass around."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
# Values as kernels hold them, in 64 bits each. `words.py` describes the encodings.
Words = npt.NDArray[np.int64]
# The arrays of a snapshot, each with its name.
NamedArrays = Iterator[tuple[str, Array]]
