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
import threading
import weakref
from collections.abc import Iterator
from typing import Literal

import torch

from sluice import _installation, _library, _safetensors, _sleep_guard

__all__ = ["Pool", "Stats", "install", "record_trace", "stats"]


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
    sleeping_bytes: int = 0
    """In pools that are asleep, and so in neither `bytes_in_use` nor `pool_bytes`."""
    host_copy_bytes: int = 0
    """The host's memory that holds pools' contents."""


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
    _library.call("start_trace", ordinal, _to_c_string(path))
    try:
        yield
    finally:
        _library.call("stop_trace", ordinal)


class Pool:
    """Memory on one device that can give its pages back to the card, and keep its addresses.

        weights = sluice.torch.Pool("weights")
        with weights:
            model = Model().cuda()
        weights.sleep()
        weights.wake()

    The tensors and graphs that a thread makes in the block go to the pool, and so do those of a
    backward pass that it runs there. Blocks may nest. The memory lasts as long as they do.

    Using a tensor that sleeps, or replaying a graph that uses one, raises a RuntimeError. The
    manual lists the few uses that Sluice cannot see.
    """

    def __init__(self, name: str, device: torch.device | str | int | None = None) -> None:
        """`name` is for messages. The device is by default the current one."""
        self.name = name
        self.device = torch.device("cuda", _ordinal(device))
        pool = ctypes.c_uint64()
        _library.call("create_pool", self.device.index, _to_c_string(name), ctypes.byref(pool))
        self._handle = (self.device.index, pool)
        self._guard = _sleep_guard.SleepGuard(name, self.device.index, pool.value)
        self._lock = threading.Lock()
        release = weakref.finalize(self, _library.call, "release_pool", *self._handle)
        # Releasing may wait for the device, which an exit need not.
        release.atexit = False  # type: ignore[misc]

    def __reduce__(self) -> str:
        raise TypeError("a Pool cannot be copied or pickled. Send its tensors instead.")

    def __enter__(self) -> "Pool":
        _library.call("enter_pool", *self._handle)
        if not _entered.pools:
            # Otherwise a thread of autograd's, which is in no pool, would run the backward pass.
            _entered.settings.enter_context(torch.autograd.set_multithreading_enabled(False))
        _entered.pools.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _library.call("leave_pool", *self._handle)
        _entered.pools.remove(self)
        if not _entered.pools:
            _entered.settings.close()

    @property
    def is_asleep(self) -> bool:
        answer = ctypes.c_bool()
        _library.call("is_asleep", *self._handle, ctypes.byref(answer))
        return answer.value

    def sleep(self, contents: Literal["keep", "discard", "unchanged"] = "keep") -> None:
        """Waits for the device, and gives it the pool's memory. Sleeping again does nothing.

        Args:
            contents: "keep" copies them to the host, and "discard" leaves them undefined.
                "unchanged" keeps them too, and says that nothing has written to them since the pool
                woke, so that a copy which the host has kept need not be made again.

        Raises:
            MemoryError: The host has no room for the contents. The pool is as it was.
            RuntimeError: A graph is being captured, or another process has one of the tensors.
        """
        if contents not in _CONTENTS:
            raise ValueError(f"contents must be one of {_CONTENTS}, not {contents!r}")
        self._change("sleep", _CONTENTS.index(contents))

    def wake(self, *, keep_host_copy: bool = False) -> None:
        """Brings the memory back, so that tensors and graphs work again.

        Args:
            keep_host_copy: Keeps and pins the host's copy, which makes later cycles quicker.

        Raises:
            torch.OutOfMemoryError: It does not fit. The pool sleeps on, and has lost nothing.
        """
        try:
            self._change("wake", int(bool(keep_host_copy)))
        except MemoryError as error:
            raise torch.OutOfMemoryError(
                f"CUDA out of memory. Tried to wake the pool {self.name!r}.\n{error}"
            ) from None

    def _change(self, verb: Literal["sleep", "wake"], option: int) -> None:
        """The guard stands from before a sleep until the pool is awake again, whatever fails."""
        with self._lock:
            try:
                if verb == "sleep" and not self.is_asleep:
                    self._guard.forbid_use()
                _library.call(verb, *self._handle, option, shortage=MemoryError)
            finally:
                if not self.is_asleep:
                    self._guard.allow_use()

    def load_safetensors(self, path: str | os.PathLike[str]) -> dict[str, torch.Tensor]:
        """Reads a safetensors file into new tensors of the pool, which are ready on any stream.

        Raises:
            ValueError: The file is cut off or malformed, or has a type that PyTorch lacks.
        """
        name = _to_c_string(path)
        entries = _safetensors.read_header(path)
        with self, torch.cuda.device(self.device):
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("a file cannot be loaded while a graph is being captured")
            # One large request takes large pages, in a fraction of the time of many.
            torch.empty(sum(entry.size for entry in entries), dtype=torch.uint8, device=self.device)
            tensors = {
                entry.name: torch.empty(entry.shape, dtype=_dtype_of(entry), device=self.device)
                for entry in entries
            }
            # Its work may be using the memory's earlier tensors.
            torch.cuda.current_stream().synchronize()
        parts = [n for e in entries for n in (e.offset, tensors[e.name].data_ptr(), e.size)]
        array = (ctypes.c_uint64 * len(parts))(*parts)
        _library.call(
            "copy_from_file", self.device.index, name, array, ctypes.c_uint64(len(entries))
        )
        return tensors


# In the order of the engine's Contents.
_CONTENTS = ("keep", "discard", "unchanged")


class _Entered(threading.local):
    def __init__(self) -> None:
        # The pools that the thread is in, which this keeps alive.
        self.pools: list[Pool] = []
        self.settings = contextlib.ExitStack()


_entered = _Entered()


def _dtype_of(entry: _safetensors.Entry) -> torch.dtype:
    if not hasattr(torch, entry.dtype):
        raise ValueError(f"{entry.name!r} is of {entry.dtype}, which this PyTorch lacks")
    dtype: torch.dtype = getattr(torch, entry.dtype)
    return dtype


def _to_c_string(text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a null character")
    return encoded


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
