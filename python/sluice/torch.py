"""Sluice's paged allocator in place of PyTorch's.

    import sluice.torch

    sluice.torch.install()  # before anything uses CUDA

PyTorch's own functions for memory then work as before. To do the same for a script that you cannot
edit, set SLUICE_TORCH=1.
"""

import contextlib
import ctypes
import dataclasses
import operator
import os
from collections.abc import Iterator

import torch

from sluice import _installation, _library

__all__ = ["Stats", "install", "record_trace", "stats"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats:
    """One device's figures. Sizes are those of the tensors, in multiples of 512 bytes."""

    allocations: int
    bytes_in_use: int
    peak_bytes_in_use: int
    pool_bytes: int
    """Taken from the driver, whether in use or not."""
    peak_pool_bytes: int
    largest_allocation_bytes: int
    moved_bytes: int
    """Moved so far from holes to where a request needed them."""


def install(*, limit_bytes: int = 0) -> None:
    """Makes PyTorch take its CUDA memory from Sluice, for the rest of the process.

    It does not start CUDA, so a process may still fork. Processes that it starts later use Sluice
    too, through the environment. Calling it again with the same limit does nothing.

    Args:
        limit_bytes: The most to hold on each device. Zero means the whole card.

    Raises:
        RuntimeError: PyTorch has allocated already, or Sluice cannot work with this build of it.
    """
    if not 0 <= operator.index(limit_bytes) < 2**64:
        raise ValueError(f"limit_bytes must be from 0 to 2**64 - 1, not {limit_bytes}")
    _installation.install(limit_bytes)


def stats(device: torch.device | str | int | None = None) -> Stats:
    """Returns the figures of a device, by default the current one. It does not wait."""
    names = [field.name for field in dataclasses.fields(Stats)]
    figures = (ctypes.c_uint64 * len(names))()
    _library.call("stats", _ordinal(device), figures)
    return Stats(**dict(zip(names, figures, strict=True)))


@contextlib.contextmanager
def record_trace(
    path: str | os.PathLike[str], device: torch.device | str | int | None = None
) -> Iterator[None]:
    """Writes the block's allocations on a device to a trace, which the `sluice` command reads.

    It replaces the file, and gzips it if the name ends in ".gz". Tensors that are older than the
    block are left out. The trace is whole even if the block raises. A failure to write does not
    disturb the block, and is raised at its end.
    """
    ordinal = _ordinal(device)
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError("the path has a null character")
    _library.call("start_trace", ordinal, name)
    try:
        yield
    finally:
        _library.call("stop_trace", ordinal)


def _ordinal(device: torch.device | str | int | None) -> int:
    if not _installation.is_installed():
        raise RuntimeError("call sluice.torch.install() first")
    if (backend := torch.cuda.get_allocator_backend()) != "sluice":
        raise RuntimeError(f"the allocator {backend!r} has replaced Sluice")
    named = torch.device("cuda" if device is None else device)
    if named.type != "cuda":
        raise ValueError(f"{named} is not a CUDA device")
    ordinal: int = torch.cuda.current_device() if named.index is None else named.index
    if ordinal >= torch.cuda.device_count():
        raise ValueError(f"there is no {named}: PyTorch sees {torch.cuda.device_count()} devices")
    return ordinal
