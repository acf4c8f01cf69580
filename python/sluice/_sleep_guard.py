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
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import torch

from sluice import _installation, _library

# A device's ordinal, and the engine's number for one of its pools.
_PoolKey = tuple[int, int]

# The search goes through this class, because a subclass may have overridden any attribute.
_BASE: Any = torch._C.TensorBase
_SPARSE_PARTS = {
    torch.sparse_coo: (_BASE._indices, _BASE._values),
    torch.sparse_csr: (_BASE.crow_indices, _BASE.col_indices, _BASE.values),
    torch.sparse_bsr: (_BASE.crow_indices, _BASE.col_indices, _BASE.values),
    torch.sparse_csc: (_BASE.ccol_indices, _BASE.row_indices, _BASE.values),
    torch.sparse_bsc: (_BASE.ccol_indices, _BASE.row_indices, _BASE.values),
}

# The names of the pools that sleep. One that was dropped asleep stays, as its graphs may.
_sleepers: dict[_PoolKey, str] = {}
# The pools that each graph uses. Number zero is none.
_graphs: weakref.WeakKeyDictionary[object, set[_PoolKey]] = weakref.WeakKeyDictionary()
# Storages that may come to be hidden both from Python's garbage collector and from the layer.
# By identity: unlike a WeakSet, this can be listed while another thread adds to it.
_remembered: weakref.WeakValueDictionary[int, torch.UntypedStorage] = weakref.WeakValueDictionary()
_devices_with_pools: set[int] = set()


class SleepGuard:
    """Guards one pool.

    The caller holds a lock over each method. Either may follow an interrupted call of either.
    """

    def __init__(self, name: str, device: int, pool: int) -> None:
        self._name = name
        self._key = (device, pool)
        self._marked: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        _devices_with_pools.add(device)
        _watch_graphs()
        _watch_for_hiding()

    def forbid_use(self) -> None:
        self.allow_use()
        remembered = [each for ref in _remembered.valuerefs() if (each := ref()) is not None]
        # Any program can make a new storage over a block's address, and no allocator hears of it.
        # So every sleep needs its own search.
        self._marked = weakref.WeakSet(self._own({*_storages(), *remembered}))
        _sleepers[self._key] = self._name
        self._set_errors(True)

    def allow_use(self) -> None:
        if self._key in _sleepers:
            self._set_errors(False)
            del _sleepers[self._key]

    def _own(self, storages: Collection[torch.UntypedStorage]) -> list[torch.UntypedStorage]:
        device, pool = self._key
        address_of = _installation.load_layer().sluice_torch_storage_address
        address_of.restype = ctypes.c_uint64
        pools = _pools_at(device, [address_of(ctypes.c_void_p(each._cdata)) for each in storages])
        return [storage for storage, owner in zip(storages, pools, strict=True) if owner == pool]

    def _set_errors(self, are_set: bool) -> None:
        message = f"Sluice: the tensor's pool {self._name!r} is asleep. Call its wake() first."
        arguments = (message.encode(errors="replace"), ctypes.c_bool(are_set))
        layer = _installation.load_layer()
        for storage in self._marked:
            layer.sluice_torch_set_storage_error(ctypes.c_void_p(storage._cdata), *arguments)
        # The layer knows the storages that Python cannot see, but cannot give them a message.
        device, pool = self._key
        layer.sluice_torch_mark_hidden_storages(device, ctypes.c_uint64(pool), arguments[1])


def _pools_at(device: int, addresses: list[int]) -> list[int]:
    pools = (ctypes.c_uint64 * len(addresses))(*addresses)
    _library.call("find_pools", device, pools, ctypes.c_uint64(len(pools)))
    return list(pools)


def _storages() -> Iterator[torch.UntypedStorage]:
    """Those of all the tensors that Python's garbage collector knows, and of their gradients."""
    list_instances = _installation.load_layer().sluice_torch_list_instances
    list_instances.argtypes, list_instances.restype = [ctypes.py_object] * 3, ctypes.py_object
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        for found in list_instances(gc.get_objects, torch.Tensor, torch.UntypedStorage):
            if issubclass(type(found), torch.UntypedStorage):
                yield found
                continue
            # A transformed tensor has no storage of its own.
            with contextlib.suppress(RuntimeError):
                yield from _storages_of(found)
                keeps_gradient = _BASE.is_leaf.__get__(found) or _BASE.retains_grad.__get__(found)
                if keeps_gradient and (gradient := _BASE.grad.__get__(found)) is not None:
                    yield from _storages_of(gradient)


def _storages_of(tensor: torch.Tensor) -> Iterator[torch.UntypedStorage]:
    """A generator, which torch.compile leaves alone if a compiled function starts the search."""
    if (getters := _SPARSE_PARTS.get(_BASE.layout.__get__(tensor))) is None:
        yield _BASE.untyped_storage(tensor)
    else:
        for get in getters:
            yield _BASE.untyped_storage(get(tensor))


def _remember(storages: Iterable[torch.UntypedStorage]) -> None:
    _remembered.update({id(storage): storage for storage in storages})


@functools.cache
def _watch_for_hiding() -> torch.library.Library:
    """The layer knows only a block's first storage, and loses that to a lazy clone.

    Returns what must stay alive.
    """
    freeze, from_dlpack = gc.freeze, torch._C._from_dlpack
    clone_lazily = torch.library.get_kernel("aten::_lazy_clone", "CUDA")

    @functools.wraps(freeze)
    def remember_and_freeze() -> None:
        _remember(_storages())
        freeze()

    @functools.wraps(from_dlpack)
    def import_and_remember(capsule: object) -> torch.Tensor:
        imported: torch.Tensor = from_dlpack(capsule)
        _remember([imported.untyped_storage()])
        return imported

    def clone_and_remember(keys: torch.DispatchKeySet, original: torch.Tensor) -> torch.Tensor:
        clone: torch.Tensor = clone_lazily.call_boxed(keys, original)
        _remember([original.untyped_storage(), clone.untyped_storage()])
        return clone

    gc.freeze, torch._C._from_dlpack = remember_and_freeze, import_and_remember
    library = torch.library.Library("aten", "IMPL")
    library.impl("_lazy_clone", clone_and_remember, "CUDA", with_keyset=True)
    return library


def _clear_autograds_stack() -> None:
    """A backward pass that is captured runs on autograd's thread for the device."""
    if torch.is_grad_enabled() and torch.autograd.is_multithreading_enabled():
        nothing = torch.empty(0, dtype=torch.float32, device="cuda", requires_grad=True)
        nothing.register_hook(lambda _: _library.call("clear_stale_addresses"))
        nothing.backward(nothing.detach())


def _pools_in_capture() -> set[_PoolKey]:
    addresses: list[int] = []
    take = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_uint64), ctypes.c_uint64)(
        lambda found, count: addresses.extend(found[:count])
    )
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    _library.call("list_captured_addresses", torch.cuda.current_device(), stream, take)
    return {
        (device, pool)
        for device in tuple(_devices_with_pools)
        for pool in _pools_at(device, addresses)
    }


def _begin_capture(begin: Callable[..., Any], graph: object, *rest: Any, **options: Any) -> None:
    if not torch.cuda.is_current_stream_capturing():
        _clear_autograds_stack()
    begin(graph, *rest, **options)
    device, pool = torch.cuda.current_device(), ctypes.c_uint64()
    _library.call("entered_pool", device, ctypes.byref(pool))
    # The pool in whose block it is captured has its outputs.
    _graphs[graph] = {(device, pool.value)}
    _library.call("clear_stale_addresses")


def _end_capture(end: Callable[..., Any], graph: object, *rest: Any, **options: Any) -> None:
    try:
        if (pools := _graphs.get(graph)) is not None:
            pools |= _pools_in_capture()
    finally:
        end(graph, *rest, **options)


def _replay(replay: Callable[..., Any], graph: object) -> None:
    for pool in _graphs.get(graph, ()) if _sleepers else ():
        if (name := _sleepers.get(pool)) is not None:
            raise RuntimeError(
                f"Sluice: the graph uses the pool {name!r}, which is asleep. Call its wake() first."
            )
    replay(graph)


@functools.cache
def _watch_graphs() -> None:
    """Wraps the methods of CUDAGraph. A graph from before the first pool cannot use one."""

    def wrap(name: str, wrapper: Callable[..., None]) -> None:
        # Some releases lack the less common ones.
        if (method := getattr(torch.cuda.CUDAGraph, name, None)) is not None:

            @functools.wraps(method)
            def wrapped(graph: object, /, *rest: Any, **options: Any) -> None:
                wrapper(method, graph, *rest, **options)

            setattr(torch.cuda.CUDAGraph, name, wrapped)

    wrap("capture_begin", _begin_capture)
    for name in ("capture_end", "capture_end_pre", "end_capture_to_conditional_node"):
        wrap(name, _end_capture)
    wrap("replay", _replay)
