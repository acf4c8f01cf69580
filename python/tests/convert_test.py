"""python -m sluice.convert. $SLUICE is the `sluice` command."""

import csv
import gzip
import json
import os
import pickle
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

MIB = 1 << 20
STREAM = 0x55AA00001000


def frames(file="/home/me/train.py"):
    names = ["??", "/env/lib/python3.12/site-packages/torch/nn/modules/linear.py", file]
    return [{"filename": name, "line": 7, "name": "step"} for name in names]


def entry(action, address, size, stream=0, **more):
    return {"action": action, "addr": address, "size": size, "stream": stream, "frames": []} | more


def segment(address, *blocks, device=0):
    return {
        "device": device,
        "address": address,
        "stream": 0,
        "total_size": sum(size for size, _ in blocks),
        "blocks": [
            {"size": size, "requested_size": size - 1, "state": state, "frames": frames()}
            for size, state in blocks
        ],
    }


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class ConvertTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_here(self, *command):
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def convert(self, snapshot, *flags):
        contents = snapshot if isinstance(snapshot, bytes) else pickle.dumps(snapshot)
        (self.folder / "oom.pickle").write_bytes(contents)
        return self.run_here(sys.executable, "-B", "-m", "sluice.convert", "oom.pickle", *flags)

    def rows(self):
        with (self.folder / "oom.trace.csv").open(encoding="utf-8", newline="") as file:
            return [" ".join(row).strip() for row in csv.reader(file)][1:]

    def sluice(self, *arguments):
        return json.loads(self.run_here(os.environ["SLUICE"], *arguments, "--json").stdout)

    def test_blocks_from_before_the_history_come_first_and_a_free_waits_for_its_streams(self):
        history = [
            entry("free_requested", 9000, 30),
            entry("alloc", 5000, 20, STREAM, frames=frames("/app/größe.py")),
            entry("free_completed", 9000, 30),
            entry("free_requested", 5000, 20, STREAM),
        ]
        end = segment(4000, (500, "inactive"), (500, "active_allocated"))
        end["blocks"].append({"size": 512, "state": "active_pending_free"})
        self.convert({"segments": [end], "device_traces": [history]})
        self.assertEqual(
            self.rows(),
            [
                "alloc 0 30 0",
                "alloc 1 499 0 /home/me/train.py:7 in step",
                "alloc 2 20 1 /app/größe.py:7 in step",
                "free 0 30 0",
            ],
        )

    def test_a_history_with_actions_left_out_is_a_valid_trace(self):
        history = [entry("alloc", 1, 10), entry("alloc", 1, 20), entry("free_requested", 1, 20)]
        self.convert(
            {"segments": [segment(1, (31, "active_allocated"))], "device_traces": [history]}
        )
        replay = self.sluice("replay", "oom.trace.csv")
        self.assertEqual((replay["events"], replay["peak_live_bytes"]), (5, 30))

    def test_the_refused_request_is_replayed_in_the_room_that_pytorch_had(self):
        history = [
            entry("segment_alloc", 0, 20 * MIB),
            {"action": "oom", "size": 8 * MIB, "stream": 0, "device_free": 2 * MIB},
            entry("segment_free", 0, 20 * MIB),
        ]
        end = segment(1 << 30, (6 * MIB, "active_allocated"))
        printed = self.convert({"segments": [end], "device_traces": [history]}).stdout
        self.assertIn("held up to 26.0 MiB. It ran out of memory for 8.0 MiB", printed)
        self.assertIn(f"sluice replay --limit={28 * MIB} -- oom.trace.csv", printed)
        self.assertEqual(self.sluice("replay", "oom.trace.csv")["peak_live_bytes"], 14 * MIB - 1)
        # A snapshot does not say what a memory fraction allowed.
        history[1]["device_free"] = 9000 * MIB
        printed = self.convert({"segments": [end], "device_traces": [history]}).stdout
        self.assertRegex(printed, r"(?s)memory fraction.*sluice replay --compare")

    def test_the_device_that_ran_out_is_chosen_and_only_its_last_refusal_counts(self):
        refusals = [{"action": "oom", "size": size, "stream": 0} for size in (9000, 70)]
        busy = [entry("alloc", address, 1) for address in range(9)]
        snapshot = gzip.compress(pickle.dumps({"segments": [], "device_traces": [busy, refusals]}))
        self.assertRegex(self.convert(snapshot).stdout, "(?s)device 1.*Of 2 requests")
        self.assertEqual(self.sluice("replay", "oom.trace.csv")["peak_live_bytes"], 70)
        self.assertIn("alloc,0,70,0", self.convert(snapshot, "--output=/dev/stdout").stdout)

    def test_a_device_is_chosen_and_bare_segments_are_enough(self):
        segments = [segment(0, (size, "active_allocated"), device=size) for size in (2, 5)]
        printed = self.convert(segments, "--device=5").stdout
        self.assertRegex(printed, r"(?s)device 5.*also has devices \[2\].*no history")
        self.assertEqual(self.rows(), ["alloc 0 4 0 /home/me/train.py:7 in step"])
        self.assertIn("no device 1, only [2, 5]", self.convert(segments, "--device=1").stderr)

    def test_a_tag_stays_text(self):
        file = '=HYPERLINK("x"),\n.py'
        self.convert(
            {"segments": [], "device_traces": [[entry("alloc", 1, 1, frames=frames(file))]]}
        )
        self.assertEqual(self.rows(), ['alloc 0 1 0 \'=HYPERLINK("x"), .py:7 in step 1'])
        owner = self.sluice("report", "oom.trace.csv")["top_owners"][0]["name"]
        self.assertTrue(owner.startswith('=HYPERLINK("x"), .py:7 in step'), owner)

    def test_bad_input_is_named_and_changes_nothing(self):
        good = pickle.dumps([segment(0, (512, "active_allocated"))])
        (self.folder / "oom.trace.csv").write_text("older")
        for snapshot, message in [
            ({"segments": [RunsCode()]}, "names the code 'posix.mkdir'"),
            (good[:-9], "cut off"),
            (b"", "cut off"),
            (b"PK\x03\x04", "not a pickle"),
            ({"weights": [1.5]}, "not a PyTorch memory snapshot: KeyError('segments')"),
            ([segment(-1)], "-1 is not a size"),
            ({"segments": [], "device_traces": [[], []]}, "no memory and no history"),
        ]:
            result = self.convert(snapshot)
            self.assertEqual(result.returncode, 2)
            self.assertIn(message, result.stderr)
        self.assertIn("would replace", self.convert(good, "--output=oom.pickle").stderr)
        self.assertIn("No such file", self.convert(good, "--output=absent/a.csv").stderr)
        self.assertEqual({p.name for p in self.folder.iterdir()}, {"oom.trace.csv", "oom.pickle"})
        self.assertEqual((self.folder / "oom.trace.csv").read_text(), "older")

    def test_the_sluice_command_names_this_one(self):
        self.convert([segment(0, (512, "active_allocated"))], "--output=a.csv.gz")
        self.assertTrue(gzip.decompress((self.folder / "a.csv.gz").read_bytes()).startswith(b"op,"))
        for command in ["replay", "report"]:
            result = self.run_here(os.environ["SLUICE"], command, "oom.pickle")
            self.assertIn("python -m sluice.convert", result.stderr)


if __name__ == "__main__":
    unittest.main()
