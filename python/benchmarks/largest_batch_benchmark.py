"""Finds the largest batch that GPT-2 trains on in 12 GiB. Exits with 1 if a target is missed.

Sluice must fit the batch that expandable segments do, and be faster at it: they give the driver
their cache at each shortage, where Sluice stitches. It needs the GPU to itself, and `transformers`.
"""

import argparse
import ctypes
import dataclasses
import gc
import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from torch_benchmark import ALLOCATORS, EXPANDABLE, SLUICE

ROOM_BYTES = 12 << 30
LENGTHS = [96, 224, 160, 256, 128, 240, 192, 256]
LEAST_SPEED = 1.15


@dataclasses.dataclass(frozen=True)
class Result:
    largest_batch: int
    timed_batch: int
    step_seconds: float


def measure(model_name: str, allocator: str, timed_batch: int | None) -> Result:
    """Times `timed_batch` if it fits, and otherwise the largest batch that does."""
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = ALLOCATORS[allocator]
    # PyTorch reads that as it loads.
    import torch
    import workloads

    if allocator == SLUICE:
        import sluice.torch

        sluice.torch.install()
    torch.backends.cuda.enable_cudnn_sdp(False)  # It builds a plan for each shape, slowly.
    with torch.device("cuda"):
        model = workloads.PlainGpt2() if model_name == "plain" else workloads.TransformersGpt2()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def epoch(batch: int) -> float:
        start = time.perf_counter()
        for length in LENGTHS:
            tokens = torch.randint(workloads.GPT2_WORDS, (batch, length), device="cuda")
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / len(LENGTHS)

    def epochs(batch: int, count: int) -> list[float] | None:
        optimizer.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()
        try:
            return [epoch(batch) for _ in range(count)]
        except torch.OutOfMemoryError:
            return None

    # Libraries load their kernels first, and then the rest of the card is taken.
    epochs(16, 1)
    torch.cuda.empty_cache()
    ballast = ctypes.c_size_t(
        torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - ROOM_BYTES
    )
    if ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ballast) != 0:
        raise RuntimeError("the card has less than 12 GiB free")
    good, bad = 16, 80
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if epochs(middle, 2) else (good, middle)
    # A batch at the edge may last for two epochs, and not for more.
    while (seconds := epochs(good, 6)) is None:
        good -= 1
    batch = min(timed_batch or good, good)
    if batch != good and (seconds := epochs(batch, 6)) is None:
        raise RuntimeError(f"a batch of {good} fits, but one of {batch} does not")
    return Result(good, batch, statistics.median(seconds[1:]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["plain", "transformers"], default="plain")
    model = parser.parse_args().model
    results: dict[str, Result] = {}
    print(f"{'':<22}{'Largest batch':>14}{'Timed batch':>13}{'Step, ms':>10}")
    for name in [EXPANDABLE, SLUICE]:
        timed_batch = results[EXPANDABLE].largest_batch if results else None
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            result = results[name] = process.submit(measure, model, name, timed_batch).result()
        print(
            f"{name:<22}{result.largest_batch:>14}{result.timed_batch:>13}"
            f"{1000 * result.step_seconds:>10.1f}",
            flush=True,
        )
    ours, theirs = results[SLUICE], results[EXPANDABLE]
    speed = theirs.step_seconds / ours.step_seconds
    met = ours.largest_batch >= theirs.largest_batch and speed >= LEAST_SPEED
    print(f"As large a batch, at {speed:.2f}x their speed (target {LEAST_SPEED}):", met)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
