"""Array types, and the chunking that keeps draws-by-cells work within bounded memory."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]

COPIED_BYTES = 300e6  # Draws up to this size may be copied, where that makes work on them quicker.


def chunks(length: int, width: int, most: int = 500_000) -> Iterator[slice]:
    """Cut `length` items, each of `width` numbers, into slices of about `most` numbers."""
    step = max(1, most // max(1, width))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
