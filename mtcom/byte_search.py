"""Search the data buffer of an Arrow string array, which is much faster than row by row."""

import numpy as np
import pyarrow as pa


def concatenate_bytes(strings: pa.Array) -> bytes:
    """Return the concatenated UTF-8 bytes of `strings`, without separators."""
    if not len(strings):
        return b""
    _, offsets, data = strings.buffers()
    byte_offsets = np.frombuffer(offsets, np.int32)
    start, end = int(byte_offsets[strings.offset]), int(byte_offsets[strings.offset + len(strings)])
    return bytes(memoryview(data)[start:end]) if data else b""


def contains_any(strings: pa.Array, characters: bytes) -> bool:
    """Return whether any element of `strings` contains one of the ASCII `characters`."""
    data = concatenate_bytes(strings)
    return any(character in data for character in characters)
