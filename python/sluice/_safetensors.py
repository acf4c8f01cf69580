"""Reads the header of a safetensors file: https://github.com/huggingface/safetensors#format.

The format's own library does not say where in the file a tensor lies.
"""

import dataclasses
import json
import math
import os
from pathlib import Path
from typing import Any

_LENGTH_BYTES = 8
# The format's own limit.
_MOST_HEADER_BYTES = 100_000_000

# PyTorch's name for each type, and its size.
_TYPES = {
    "BOOL": ("bool", 1),
    "F4": ("float4_e2m1fn_x2", 1),
    "F8_E4M3": ("float8_e4m3fn", 1),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 1),
    "F8_E5M2": ("float8_e5m2", 1),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 1),
    "F8_E8M0": ("float8_e8m0fnu", 1),
    "BF16": ("bfloat16", 2),
    "C64": ("complex64", 8),
    **{f"F{bits}": (f"float{bits}", bits // 8) for bits in (16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits // 8) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)},
}


@dataclasses.dataclass(frozen=True)
class Entry:
    name: str
    dtype: str
    shape: list[int]
    offset: int
    """From the start of the file."""
    size: int


def read_header(path: str | os.PathLike[str]) -> list[Entry]:
    """Returns the tensors in the file's order. Raises ValueError unless they fill it."""
    try:
        return _read(path)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {os.fspath(path)} as safetensors: {error}") from None


def _read(path: str | os.PathLike[str]) -> list[Entry]:
    with Path(path).open("rb") as file:
        file_bytes = os.fstat(file.fileno()).st_size
        start = file.read(_LENGTH_BYTES)
        length = int.from_bytes(start, "little")
        if start == b"version ":
            raise ValueError("it is a Git LFS pointer. Run `git lfs pull`.")
        if length > _MOST_HEADER_BYTES:
            raise ValueError("it has another format, or a header of over 100 MB")
        reached = _LENGTH_BYTES + length
        if reached > file_bytes:
            raise ValueError("it is cut off in its header")
        header = json.loads(file.read(length).decode())
    if not isinstance(header, dict):
        raise ValueError("its header is not a JSON object")
    header.pop("__metadata__", None)
    entries = [_parse(name, fields, reached) for name, fields in header.items()]
    entries.sort(key=lambda entry: (entry.offset, entry.size))
    for entry in entries:
        if entry.offset != reached:
            raise ValueError(f"{entry.name!r} does not start where the data before it ends")
        reached += entry.size
    if reached != file_bytes:
        verdict = "is cut off" if reached > file_bytes else "goes on after its tensors"
        raise ValueError(f"it {verdict}: it has {file_bytes} bytes, and should have {reached}")
    return entries


def _parse(name: str, fields: Any, data_offset: int) -> Entry:
    match fields:
        case {"dtype": str(kind), "shape": [*shape], "data_offsets": [start, end]} if all(
            type(number) is int and 0 <= number < 2**63 for number in (*shape, start, end)
        ):
            pass
        case _:
            raise ValueError(f"{name!r} lacks a valid dtype, shape or data_offsets")
    if kind not in _TYPES:
        raise ValueError(f"{name!r} is of {kind!r}, which PyTorch has no type for")
    dtype, element_bytes = _TYPES[kind]
    if kind == "F4":
        # PyTorch's element is a pair.
        if not shape or shape[-1] % 2 != 0:
            raise ValueError(f"{name!r} is of F4, and so needs rows of an even length")
        shape[-1] //= 2
    if (size := math.prod(shape) * element_bytes) != end - start:
        raise ValueError(f"{name!r} has {end - start} bytes, but its shape needs {size}")
    return Entry(name, dtype, shape, data_offset + start, size)
