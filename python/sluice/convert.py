"""Turns a PyTorch memory snapshot into a trace, which `sluice replay` and `sluice report` read.

It needs neither PyTorch nor a GPU, and runs no code that the snapshot holds.
"""

import argparse
import csv
import dataclasses
import functools
import gzip
import os
import pickle
import shlex
import signal
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from sluice import _frames

# Those of the `sluice` command.
_MOST_EVENTS = 10_000_000
_MOST_TAG_BYTES = 256
_MIB = 1 << 20
# What PyTorch may add to a request, to make a segment of it.
_MOST_ROUNDING = 20 * _MIB
_REFUSED = "the request that ran out of memory"

# An entry of the history, a segment or a block, as PyTorch writes it.
_Record = dict[str, Any]


class _BadSnapshotError(Exception):
    """Its message says what is wrong, and what to do."""


@dataclasses.dataclass(frozen=True)
class _Block:
    # None for a request that was refused.
    address: int | None
    size: int
    stream: int
    tag: str


@dataclasses.dataclass(frozen=True)
class _Device:
    """One card's part of a snapshot: its memory at the end, and the calls that led there."""

    ordinal: int
    segments: list[_Record]
    history: list[_Record]

    @functools.cached_property
    def refusals(self) -> list[_Record]:
        return [entry for entry in self.history if entry["action"] == "oom"]


class _DataUnpickler(pickle.Unpickler):
    """A pickle can call only what it gets from `find_class`, and a snapshot needs nothing."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise _BadSnapshotError(
            f"it names the code {module + '.' + name!r}, which no memory snapshot does. "
            "Nothing was run"
        )


def _load(path: Path) -> Any:
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            return _DataUnpickler(file).load()
        # A damaged pickle can raise nearly anything.
        except (EOFError, MemoryError, OverflowError, pickle.PickleError, zlib.error) as error:
            raise _BadSnapshotError(
                f"it is cut off, or is not a pickle ({error or type(error).__name__}). "
                "torch.cuda.memory._dump_snapshot writes one"
            ) from None


def _devices(snapshot: Any) -> list[_Device]:
    """Those that have any memory or history."""
    # torch.cuda.memory_snapshot() gives only the segments.
    if isinstance(snapshot, list):
        snapshot = {"segments": snapshot}
    segments: dict[int, list[_Record]] = {}
    for segment in snapshot["segments"]:
        segments.setdefault(_number(segment.get("device", 0)), []).append(segment)
    histories = {n: each for n, each in enumerate(snapshot.get("device_traces", [])) if each}
    return [
        _Device(ordinal, segments.get(ordinal, []), histories.get(ordinal, []))
        for ordinal in sorted(segments.keys() | histories.keys())
    ]


def _choose(devices: list[_Device], ordinal: int | None) -> _Device:
    if not devices:
        raise _BadSnapshotError("it has no memory and no history")
    if ordinal is None:
        return max(
            devices, key=lambda each: (bool(each.refusals), len(each.history), len(each.segments))
        )
    for device in devices:
        if device.ordinal == ordinal:
            return device
    raise _BadSnapshotError(f"it has no device {ordinal}, only {[d.ordinal for d in devices]}")


def _number(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**64:
        raise ValueError(f"{value!r:.40} is not a size, an address or a stream")
    return int(value)


def _tag(record: _Record) -> str:
    """The end of a long one is kept, since that has the file's name and the line."""
    line = " ".join(_frames.users_line(record.get("frames", [])).split())
    return line.encode(errors="replace")[-_MOST_TAG_BYTES:].decode(errors="ignore")


def _live_at_end(device: _Device) -> Iterator[_Block]:
    for segment in device.segments:
        address = _number(segment["address"])
        for block in segment["blocks"]:
            if block["state"] != "inactive":
                size = _number(block.get("requested_size", block["size"]))
                yield _Block(address, size, _number(segment["stream"]), _tag(block))
            address += _number(block["size"])


def _events(device: _Device) -> list[tuple[str, _Block]]:
    """Each allocation and free. Blocks that are older than the history come first."""
    actions = {entry["action"] for entry in device.history}
    # Memory is in use until the streams that were recorded for it have finished.
    frees = ("free_completed",) if "free_completed" in actions else ("free_requested", "free")
    # The program caught any earlier ones, as a search for a batch size does.
    last_refusal = next(reversed(device.refusals), None)
    older: list[_Block] = []
    events: list[tuple[str, _Block]] = []
    # None for an address whose block has been freed.
    latest: dict[int | None, _Block | None] = {}

    def free(address: int | None) -> None:
        if (block := latest.get(address)) is not None:
            events.append(("free", block))
        latest[address] = None

    def allocate(block: _Block) -> None:
        # A history may leave frees out.
        free(block.address)
        events.append(("alloc", block))
        latest[block.address] = block

    def block_of(entry: _Record, address: int | None, tag: str) -> _Block:
        return _Block(address, _number(entry["size"]), _number(entry["stream"]), tag)

    for entry in device.history:
        if entry["action"] == "alloc":
            allocate(block_of(entry, _number(entry["addr"]), _tag(entry)))
        elif entry["action"] in frees:
            if (address := _number(entry["addr"])) not in latest:
                older.append(block_of(entry, address, ""))
                latest[address] = older[-1]
            free(address)
        elif entry is last_refusal:
            allocate(block_of(entry, None, _REFUSED))
            free(None)
    for block in _live_at_end(device):
        if block.address not in latest:
            older.append(block)
        elif latest[block.address] is None:
            allocate(block)
        if len(older) + len(events) > _MOST_EVENTS:
            break
    if len(older) + len(events) > _MOST_EVENTS:
        raise _BadSnapshotError(
            f"it has more than the limit of {_MOST_EVENTS:,} events. Record fewer, with max_entries"
        )
    return [("alloc", block) for block in older] + events


def _describe_pytorch(device: _Device) -> tuple[str, int | None]:
    """Says what PyTorch held. If it filled the card, this also gives the room that it had."""
    signs = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
    peak = held = sum(_number(segment["total_size"]) for segment in device.segments)
    refusal, room = "", None
    for entry in reversed(device.history):
        if entry["action"] == "oom" and not refusal:
            refusal = f" It ran out of memory for {entry['size'] / _MIB:,.1f} MiB."
            free = _number(entry.get("device_free", 0))
            if free < entry["size"] + _MOST_ROUNDING:
                room = held + free
            else:
                refusal += " The card had that much free, so a memory fraction probably refused it."
        held -= signs.get(entry["action"], 0) * entry.get("size", 0)
        peak = max(peak, held)
    return f"PyTorch held up to {peak / _MIB:,.1f} MiB.{refusal}", room


def _write(events: list[tuple[str, _Block]], path: Path) -> None:
    """Replaces the file only once the trace is whole."""
    is_special = path.exists() and not path.is_file()
    path = path if is_special else path.resolve()
    part = path if is_special else path.with_name(f"{path.name}.{os.getpid()}.part")
    streams: dict[int, int] = {}
    ids: dict[int | None, int] = {}
    opener: Any = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(part, "wt", encoding="utf-8", newline="") as file:
            rows = csv.writer(file, lineterminator="\n")
            rows.writerow(["op", "id", "bytes", "stream", "tag", "tag_escaped"])
            for op, block in events:
                # Small numbers survive a spreadsheet, which would round an address.
                row = [op, ids.setdefault(block.address, len(ids)), block.size]
                row.append(streams.setdefault(block.stream, len(streams)))
                tag = block.tag if op == "alloc" else ""
                # An apostrophe keeps a spreadsheet from taking the tag for a formula.
                is_plain = not tag or tag[0].isalnum() or tag[0] in "/."
                rows.writerow([*row, tag, ""] if is_plain else [*row, "'" + tag, 1])
        part.replace(path)
    finally:
        if not is_special:
            part.unlink(missing_ok=True)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m sluice.convert", description=__doc__)
    parser.add_argument("snapshot", type=Path, help="from torch.cuda.memory._dump_snapshot")
    parser.add_argument(
        "--output", type=Path, help="by default the snapshot's name with .trace.csv, in this folder"
    )
    parser.add_argument(
        "--device", type=int, help="by default one that ran out of memory, or the busiest"
    )
    options = parser.parse_args(arguments)
    try:
        devices = _devices(_load(options.snapshot))
        device = _choose(devices, options.device)
        events = _events(device)
        summary, room = _describe_pytorch(device)
    except (OSError, _BadSnapshotError) as error:
        parser.exit(2, f"{options.snapshot}: {getattr(error, 'strerror', None) or error}\n")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        parser.exit(2, f"{options.snapshot}: it is not a PyTorch memory snapshot: {error!r}\n")

    output = options.output or Path(
        Path(options.snapshot.name.removesuffix(".gz")).stem + ".trace.csv"
    )
    if output.exists() and output.samefile(options.snapshot):
        parser.error("the trace would replace the snapshot: give another --output")
    try:
        _write(events, output)
    except OSError as error:
        parser.exit(1, f"{output}: {error.strerror}\n")

    print(f"Wrote {len(events):,} events of device {device.ordinal} to {output}.")
    if others := [each.ordinal for each in devices if each is not device]:
        print(f"The snapshot also has devices {others}: choose one with --device.")
    if len(device.refusals) > 1:
        print(f"Of {len(device.refusals):,} requests that ran out of memory, it has only the last.")
    if not device.history:
        print(
            "It has no history, so these are only the blocks that were live. For a whole run, "
            "first call torch.cuda.memory._record_memory_history()."
        )
    flags = ["--compare"] if room is None else [f"--limit={room}"]
    question = "what Sluice needs" if room is None else "whether Sluice fits in the same room"
    print(f"{summary} To see {question}:")
    print(" ", shlex.join(["sluice", "replay", *flags, "--", str(output)]))
    return 0


if __name__ == "__main__":
    # It ends quietly if its reader has gone, as other commands do.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(main())
