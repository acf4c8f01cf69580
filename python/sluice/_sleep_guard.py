"""Turns the use of sleeping memory from a CUDA fault into a RuntimeError.

PyTorch does not ask its allocator before it uses memory. So the storages of a sleeping pool's
tensors are marked to raise, and a graph remembers which pools it uses and asks before each replay.
Tensors that are awake pay nothing.
"""

import contextlib
import ctypes
import functools
import gc
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from sluice import _installation, _library

# A device's ordinal, and the engine's number for one of its pools.
_PoolKey = tuple[int, int]

# The names of the pools that sleep. One that was dropped asleep stays, as its graphs may.
_sleepers: dict[_PoolKey, str] = {}
_pools_by_graph: weakref.WeakKeyDictionary[object, set[_PoolKey]] = weakref.WeakKeyDictionary()
_devices_with_pools: set[int] = set()


class SleepGuard:
    """Guards one pool. The caller holds a lock over each method."""

    def __init__(self, name: str, device: int, pool: int) -> None:
        self._name = name
        self._key = (device, pool)
        # A search takes tens of milliseconds, so it stands until the pool has a new tensor.
        self._found: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self._tensors_at_search = 0
        _devices_with_pools.add(device)
        _watch_graphs()

    def forbid_use(self) -> None:
        if self._key in _sleepers:
            return
        device, pool = self._key
        count = ctypes.c_uint64()
        _library.call("count_tensors_so_far", device, ctypes.c_uint64(pool), ctypes.byref(count))
        is_current = count.value == self._tensors_at_search
        self._found = weakref.WeakSet(self._own(set(self._found if is_current else _storages())))
        self._tensors_at_search = count.value
        self._set_errors(True)
        _sleepers[self._key] = self._name

    def allow_use(self) -> None:
        if _sleepers.pop(self._key, None) is not None:
            self._set_errors(False)

    def _own(self, storages: set[torch.UntypedStorage]) -> list[torch.UntypedStorage]:
        device, pool = self._key
        addresses: dict[torch.UntypedStorage, int] = {}
        for storage in storages:
            # It raises for one that is marked already.
            with contextlib.suppress(RuntimeError):
                if storage.device.type == "cuda":
                    addresses[storage] = storage.data_ptr()
        pools = (ctypes.c_uint64 * len(addresses))(*addresses.values())
        _library.call("find_pools", device, pools, ctypes.c_uint64(len(pools)))
        return [storage for storage, owner in zip(addresses, pools, strict=True) if owner == pool]

    def _set_errors(self, are_set: bool) -> None:
        message = f"Sluice: the tensor's pool {self._name!r} is asleep. Call its wake() first."
        arguments = (message.encode(errors="replace"), ctypes.c_bool(are_set))
        set_error = _installation.load_layer().sluice_torch_set_storage_error
        for storage in self._found:
            set_error(ctypes.c_void_p(storage._cdata), *arguments)


def _storages() -> Iterator[torch.UntypedStorage]:
    """Those of all the tensors that Python's garbage collector knows, and of their gradients."""
    kinds: set[type] = _with_subclasses(torch.Tensor) | {torch.UntypedStorage}
    with torch._C.DisableTorchFunction():
        for found in [each for each in gc.get_objects() if type(each) in kinds]:
            if isinstance(found, torch.UntypedStorage):
                yield found
                continue
            # A sparse or a transformed tensor has no storage of its own.
            with contextlib.suppress(RuntimeError):
                yield found.untyped_storage()
                if found.is_leaf and found.grad is not None:
                    yield found.grad.untyped_storage()


def _with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_with_subclasses, type.__subclasses__(kind)))


def _pools_in_capture() -> set[_PoolKey]:
    pools: set[_PoolKey] = set()
    if (device := torch.cuda.current_device()) in _devices_with_pools:
        add = ctypes.CFUNCTYPE(None, ctypes.c_uint64)(lambda pool: pools.add((device, pool)))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        _library.call("find_pools_in_capture", device, stream, add)
    return pools


@functools.cache
def _watch_graphs() -> None:
    """Wraps three methods of CUDAGraph. A graph from before the first pool cannot use one."""
    kind: Any = torch.cuda.CUDAGraph
    begin, end, replay = kind.capture_begin, kind.capture_end, kind.replay

    @functools.wraps(begin)
    def begin_cleanly(graph: object, *arguments: object, **options: object) -> None:
        begin(graph, *arguments, **options)
        _library.call("prepare_capture")

    @functools.wraps(end)
    def end_and_remember(graph: object) -> None:
        try:
            _pools_by_graph[graph] = _pools_in_capture()
        finally:
            end(graph)

    @functools.wraps(replay)
    def replay_if_awake(graph: object) -> None:
        for pool in _pools_by_graph.get(graph, ()) if _sleepers else ():
            if (name := _sleepers.get(pool)) is not None:
                raise RuntimeError(
                    f"Sluice: the graph uses the pool {name!r}, which is asleep. "
                    "Call its wake() first."
                )
        replay(graph)

    kind.capture_begin, kind.capture_end = begin_cleanly, end_and_remember
    kind.replay = replay_if_awake
