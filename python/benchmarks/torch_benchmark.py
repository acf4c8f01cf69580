"""Runs real models under Sluice and under PyTorch's allocators. Exits with 1 if a target is missed.

Each allocator has a process. They take turns at the GPU, round by round and in a rotating order, so
that a drifting host affects them alike. It needs the GPU to itself, and `transformers`.
"""

import argparse
import dataclasses
import hashlib
import multiprocessing
import os
import statistics
import sys
import time
from multiprocessing.connection import Connection

BASELINE = "PyTorch"
EXPANDABLE = "Expandable segments"
SLUICE = "Sluice"
# Each one's PYTORCH_CUDA_ALLOC_CONF.
ALLOCATORS = {
    BASELINE: "",
    EXPANDABLE: "expandable_segments:True",
    "cudaMallocAsync": "backend:cudaMallocAsync",
    SLUICE: "",
}
LEAST_SPEED = 0.98
# Whose speed a workload's target is set against, if not the baseline's. Only an allocator that maps
# pages can give back all that is free.
RIVALS = {"GPT-2 with trims": EXPANDABLE}


@dataclasses.dataclass(frozen=True)
class Turn:
    seconds: float
    # The most that the process has taken from the card so far, apart from its context.
    peak_bytes: int
    digest: str


def serve(allocator: str, workload: str, parent: Connection) -> None:
    """Answers each seed with a Turn. It touches the GPU only then."""
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = ALLOCATORS[allocator]
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    # PyTorch reads those as it loads.
    import torch
    from workloads import WORKLOADS

    if allocator == SLUICE:
        import sluice.torch

        sluice.torch.install()
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.manual_seed(0)

    run, held, peak = None, 0, 0
    while (seed := parent.recv()) is not None:
        # What would be free without this process.
        room = torch.cuda.mem_get_info()[0] + held
        run = run or WORKLOADS[workload]()
        torch.cuda.synchronize()
        results = []
        start = time.perf_counter()
        for result in run(seed):
            results.append(result)
            peak = max(peak, room - torch.cuda.mem_get_info()[0])
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        values = torch.cat([result.cpu().float().flatten() for result in results])
        if not values.isfinite().all():
            raise ArithmeticError(f"{workload} under {allocator} gave values that are not finite")
        held = room - torch.cuda.mem_get_info()[0]
        parent.send(Turn(seconds, peak, hashlib.sha256(values.numpy().tobytes()).hexdigest()))


def measure(workload: str, rounds: int) -> dict[str, list[Turn]]:
    context = multiprocessing.get_context("spawn")
    pipes, workers = {}, []
    for name in ALLOCATORS:
        pipes[name], theirs = context.Pipe()
        workers.append(context.Process(target=serve, args=(name, workload, theirs), daemon=True))
        workers[-1].start()
        theirs.close()
    names = list(ALLOCATORS)
    turns: dict[str, list[Turn]] = {name: [] for name in names}
    for seed in range(rounds):
        for name in names:
            pipes[name].send(seed)
            turns[name].append(pipes[name].recv())
        names.append(names.pop(0))
    for pipe in pipes.values():
        pipe.send(None)
    for worker in workers:
        worker.join()
    return turns


def report(workload: str, turns: dict[str, list[Turn]]) -> bool:
    """Prints a table, and returns whether Sluice met its targets."""
    print(f"{workload:<22}{'Round, ms':>10}{'Speed':>8}{'Memory, MiB':>13}{'Ratio':>7}  Results")
    speeds, met = {}, False
    for name, own in turns.items():
        pairs = list(zip(turns[BASELINE], own, strict=True))
        # The first round loads kernels.
        speed = statistics.median(theirs.seconds / ours.seconds for theirs, ours in pairs[1:])
        speeds[name] = speed
        milliseconds = 1000 * statistics.median(turn.seconds for turn in own[1:])
        memory = own[-1].peak_bytes / turns[BASELINE][-1].peak_bytes
        same = all(theirs.digest == ours.digest for theirs, ours in pairs)
        print(
            f"  {name:<20}{milliseconds:>10.1f}{speed:>8.3f}{own[-1].peak_bytes >> 20:>13}"
            f"{memory:>7.3f}  {'identical' if same else 'DIFFERENT'}",
            flush=True,
        )
        if name == SLUICE:
            least_speed = LEAST_SPEED * speeds[RIVALS.get(workload, BASELINE)]
            met = same and speed >= least_speed and memory < 1
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21, help="for each allocator; at least 2")
    rounds = parser.parse_args().rounds
    if rounds < 2:
        parser.error("--rounds must be at least 2")
    from workloads import WORKLOADS

    met = [report(workload, measure(workload, rounds)) for workload in WORKLOADS]
    print(f"Identical, at least {LEAST_SPEED}x the speed, less memory:", all(met))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
