"""Times sleep, waking and loading beside torch_memory_saver and safetensors.

Exits with 1 if a target is missed. The weights are those of a 28-layer Llama in bf16: 254 tensors,
6.7 GiB. It needs the GPU to itself, those two packages, and 7 GiB in the temporary folder.
"""

import dataclasses
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

import torch

CYCLES = 3
LOADS = 5

Weights = dict[str, torch.Tensor]
T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Cycles:
    """Milliseconds, in order."""

    sleeps: list[float]
    wakes: list[float]
    held_bytes: int
    """How much less of the card is free in the last sleep than before there were weights."""


def make_weights() -> Weights:
    width = 3072
    rows = {"q": width, "k": 1024, "v": 1024, "o": width, "gate": 8192, "up": 8192, "down": 8192}
    rows |= {"norm1": 1, "norm2": 1}
    sizes = {f"{layer}.{name}": count for layer in range(28) for name, count in rows.items()}
    sizes |= {"embed": 128256, "head": 128256}
    torch.manual_seed(0)
    return {
        name: torch.randn(count, width, dtype=torch.bfloat16, device="cuda")
        for name, count in sizes.items()
    }


def checksum(weights: Weights) -> int:
    return sum(int(each.view(-1)[::97].view(torch.int16).sum()) for each in weights.values())


def milliseconds(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def free_bytes() -> int:
    torch.cuda.empty_cache()
    return int(torch.cuda.mem_get_info()[0])


def cycle(region: Any, sleeps: list[Callable[[], None]], wake: Callable[[], None]) -> Cycles:
    # The kernels take some of the card as they load.
    checksum({"": torch.randn(4096, 4096, dtype=torch.bfloat16, device="cuda")})
    free_at_first = free_bytes()
    with region:
        weights = make_weights()
    expected = checksum(weights)
    slept, woke = [], []
    for sleep in sleeps:
        slept.append(milliseconds(sleep))
        held_bytes = free_at_first - free_bytes()
        woke.append(milliseconds(wake))
        if checksum(weights) != expected:
            raise RuntimeError("the weights have changed")
    return Cycles(slept, woke, held_bytes)


def cycle_sluice(keep_host_copy: bool) -> Cycles:
    """With the copy kept, the last sleeps are of an unchanged pool."""
    import sluice.torch

    sluice.torch.install()
    pool = sluice.torch.Pool("weights")
    sleeps: list[Callable[[], None]] = [pool.sleep] * CYCLES
    sleeps += [partial(pool.sleep, "unchanged")] * CYCLES * keep_host_copy
    return cycle(pool, sleeps, partial(pool.wake, keep_host_copy=keep_host_copy))


def cycle_saver(backend: str, retains: bool) -> Cycles:
    from torch_memory_saver import torch_memory_saver as saver

    saver.hook_mode = "torch"
    torch.cuda.init()
    saver.retain_cpu_backup = retains
    region = saver.region(enable_cpu_backup=True, cpu_backup_backend=backend)
    return cycle(region, [saver.pause] * CYCLES, saver.resume)


def time_loads(load: Callable[[], Weights], expected: int) -> list[float]:
    times = []
    weights: Weights = {}
    for _ in range(LOADS):
        weights.clear()
        torch.cuda.empty_cache()
        times.append(milliseconds(lambda: weights.update(load())))
        if checksum(weights) != expected:
            raise RuntimeError("the loaded weights are wrong")
    return times


def save_and_load_safetensors(path: str) -> tuple[int, list[float], float]:
    """Returns the checksum, the times to load, and the time to copy as much from pinned memory."""
    from safetensors.torch import load_file, save_file

    weights = make_weights()
    save_file(weights, path)
    total_bytes = sum(each.nbytes for each in weights.values())
    pinned = torch.empty(1 << 30, dtype=torch.uint8, pin_memory=True)
    on_device = pinned.cuda()
    link = statistics.median(milliseconds(partial(on_device.copy_, pinned)) for _ in range(LOADS))
    expected = checksum(weights)
    times = time_loads(partial(load_file, path, device="cuda"), expected)
    return expected, times, link * total_bytes / pinned.nbytes


def load_sluice(path: str, expected: int) -> list[float]:
    import sluice.torch

    sluice.torch.install()
    return time_loads(lambda: sluice.torch.Pool("weights").load_safetensors(path), expected)


def run_alone(name: str, function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        result = process.submit(function, *arguments).result()
    if isinstance(result, Cycles):
        print(f"{name}: sleeps", *map(round, result.sleeps), "wakes", *map(round, result.wakes))
    return result


def main() -> int:
    ours = run_alone("Sluice", cycle_sluice, False)
    kept = run_alone("Sluice, keeping the copy", cycle_sluice, True)
    default = run_alone("torch_memory_saver", cycle_saver, "pinned", False)
    mapped = run_alone("torch_memory_saver, mmap", cycle_saver, "mmap", False)
    retained = run_alone("torch_memory_saver, retained", cycle_saver, "pinned", True)
    with tempfile.NamedTemporaryFile(suffix=".safetensors") as file:
        expected, their_loads, link = run_alone("safetensors", save_and_load_safetensors, file.name)
        loads = run_alone("Sluice", load_sluice, file.name, expected)
    print("safetensors: loads", *map(round, their_loads), "\nSluice: loads", *map(round, loads))

    median = statistics.median
    later = slice(1, CYCLES)
    fastest_first = min(each.sleeps[0] for each in [default, mapped, retained])
    retained_sleep = median(retained.sleeps[later])
    rows = [
        ("First sleep, over their fastest", ours.sleeps[0], fastest_first, 5),
        ("Wake, over their default", median(ours.wakes), median(default.wakes), 4),
        ("Later sleep, over retained", median(kept.sleeps[later]), retained_sleep, 1 / 1.15),
        ("Later wake, over retained", median(kept.wakes[1:]), median(retained.wakes[1:]), 1 / 1.15),
        ("Unchanged sleep, over retained", median(kept.sleeps[CYCLES:]), retained_sleep, 5),
        ("Load, over safetensors", median(loads), median(their_loads), 4),
        ("Load, over the pinned link", median(loads), link, 0.75),
    ]
    print(f"\n{'':<32}{'Sluice, ms':>11}{'Peer, ms':>10}{'Speed':>7}{'Target':>8}")
    for name, own, theirs, target in rows:
        verdict = "" if theirs / own >= target else " MISSED"
        print(f"{name:<32}{own:>11.0f}{theirs:>10.0f}{theirs / own:>7.2f}{target:>8.2f}{verdict}")
    held_bytes = max(ours.held_bytes, kept.held_bytes)
    print("A sleeping pool holds, in MiB:", ours.held_bytes >> 20, kept.held_bytes >> 20)
    print("Their default and retained:", default.held_bytes >> 20, retained.held_bytes >> 20)
    return 0 if held_bytes <= 0 and all(t / own >= goal for _, own, t, goal in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
