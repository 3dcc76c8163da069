"""Arrow columns from Python values.

`pyarrow.array` would do, but it imports pandas wherever that is installed, which takes longer than
writing most bundles.
"""

from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

_TYPECODES = {pa.int32(): "i", pa.int64(): "q", pa.float64(): "d"}


def column_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Of numbers, or of text that may be encoded already. Raises OverflowError."""
    validity = None
    if None in values:
        bits = "".join(["0" if value is None else "1" for value in reversed(values)])
        validity = pa.py_buffer(int(bits, 2).to_bytes(len(values) // 8 + 1, "little"))
        blank = 0 if kind in _TYPECODES else b""
        values = [value or blank for value in values]
    if kind in _TYPECODES:
        data: list[Any] = [array(_TYPECODES[kind], values)]
    else:
        texts = [value.encode() if isinstance(value, str) else value for value in values]
        data = [array("i", accumulate(map(len, texts), initial=0)), b"".join(texts)]
    return pa.Array.from_buffers(kind, len(values), [validity, *map(pa.py_buffer, data)])
