"""The installed wheel, under a real PyTorch on a GPU."""

import ctypes
import gc
import gzip
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
from pathlib import Path

import torch

import sluice.torch

MIB = 1 << 20
LIMIT = 2048 * MIB
# About 0.1 s.
LONG_CYCLES = 200_000_000


def setUpModule():
    sluice.torch.install(limit_bytes=LIMIT)


def filled(size, value=0):
    return torch.full((size,), value, dtype=torch.uint8, device="cuda")


def run_alone(program):
    source = "import torch, sluice.torch\n" + textwrap.dedent(program)
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)


class AllocatorTest(unittest.TestCase):
    def setUp(self):
        filled(1).sum()
        gc.collect()
        torch.cuda.empty_cache()


class MemoryTest(AllocatorTest):
    def test_stats_follow_tensors_and_empty_cache_gives_busy_memory_back(self):
        before, free_before = sluice.torch.stats(), torch.cuda.mem_get_info()[0]
        tensor = filled(512 * MIB)
        during = sluice.torch.stats("cuda:0")
        self.assertEqual(during.bytes_in_use - before.bytes_in_use, 512 * MIB)
        self.assertEqual(during.allocations - before.allocations, 1)
        self.assertGreaterEqual(during.peak_pool_bytes, during.pool_bytes)
        self.assertGreaterEqual(during.pool_bytes, during.bytes_in_use)
        torch.cuda._sleep(LONG_CYCLES)
        del tensor
        torch.cuda.empty_cache()
        self.assertEqual(sluice.torch.stats(0).bytes_in_use, before.bytes_in_use)
        self.assertLessEqual(free_before - torch.cuda.mem_get_info()[0], 32 * MIB)

    def test_out_of_memory_is_pytorchs_exception_and_the_next_request_works(self):
        with self.assertRaisesRegex(torch.OutOfMemoryError, r"(?s)^CUDA out of memory.*3\.00 GiB"):
            filled(3072 * MIB)
        self.assertEqual(filled(MIB, 1).sum().item(), MIB)

    def test_busy_holes_serve_a_large_tensor(self):
        tensors = [filled(128 * MIB, i) for i in range(14)]
        torch.cuda._sleep(LONG_CYCLES)
        del tensors[::2]
        large = filled(768 * MIB, 99)
        self.assertGreater(sluice.torch.stats().moved_bytes, 0)
        self.assertEqual([t.max().item() for t in [*tensors, large]], [*range(1, 14, 2), 99])

    def test_an_empty_tensor_takes_nothing(self):
        before = sluice.torch.stats()
        filled(0).record_stream(torch.cuda.Stream())
        self.assertEqual(sluice.torch.stats(), before)

    def test_what_the_hook_cannot_do_is_refused(self):
        for call in [
            torch.cuda.memory_allocated,
            torch.cuda.memory_snapshot,
            torch.cuda.reset_peak_memory_stats,
            lambda: torch.cuda.set_per_process_memory_fraction(0.5),
            lambda: filled(1).untyped_storage()._share_cuda_(),
        ]:
            with self.subTest(call), self.assertRaisesRegex(RuntimeError, "support|limit_bytes"):
                call()

    def test_convolutions_work_unless_cudnn_benchmarks_them(self):
        def convolve(size):
            image = torch.ones(1, 4, size, size, device="cuda")
            return torch.nn.functional.conv2d(image, image).item()

        self.assertEqual(convolve(3), 36)
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self.assertRaisesRegex(RuntimeError, "cacheInfo", convolve, 5)

    def test_bad_devices_are_named(self):
        self.assertRaisesRegex(ValueError, "cpu is not a CUDA", sluice.torch.stats, "cpu")
        self.assertRaisesRegex(ValueError, "no cuda:100", sluice.torch.stats, 100)


class StreamTest(AllocatorTest):
    def copy_on_a_slow_stream(self, records):
        side, source, copy = torch.cuda.Stream(), filled(MIB, 1), filled(MIB)
        side.wait_stream(torch.cuda.current_stream())
        if records:
            source.record_stream(side)
        with torch.cuda.stream(side):
            torch.cuda._sleep(LONG_CYCLES)
            copy.copy_(source)
        del source
        successors = [filled(MIB, 2) for _ in range(8)]
        torch.cuda.synchronize()
        del successors
        return copy.max().item()

    def test_record_stream_prevents_the_race_that_there_is_without_it(self):
        self.assertEqual(self.copy_on_a_slow_stream(records=True), 1)
        self.assertEqual(self.copy_on_a_slow_stream(records=False), 2)

    def test_a_tensor_goes_to_no_other_stream_while_an_unrecorded_one_reads_it(self):
        # The larger size does not fit beside the freed tensor, so the memory has to change streams.
        for size in [256 * MIB, 1200 * MIB]:
            with self.subTest(size):
                copy = filled(MIB)
                with torch.cuda.stream(torch.cuda.Stream()):
                    source = filled(size, 1)
                torch.cuda.synchronize()
                torch.cuda._sleep(LONG_CYCLES)
                copy.copy_(source[:MIB])
                del source
                with torch.cuda.stream(torch.cuda.Stream()):
                    filled(size, 2)
                self.assertEqual(copy.max().item(), 1)
                torch.cuda.empty_cache()

    def test_a_tensor_keeps_its_address_while_an_unrecorded_stream_reads_it(self):
        def move_on_the_same_stream():
            with torch.cuda.stream(side):
                side.wait_stream(main)
                filled(768 * MIB, 99)

        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        for unmap in [move_on_the_same_stream, lambda: filled(768 * MIB), torch.cuda.empty_cache]:
            copy = filled(MIB)
            with torch.cuda.stream(side):
                tensors = [filled(128 * MIB, i) for i in range(14)]
            torch.cuda.synchronize()
            torch.cuda._sleep(LONG_CYCLES)
            copy.copy_(tensors[12][-MIB:])
            del tensors[::2]
            unmap()
            self.assertEqual(copy.unique().tolist(), [12])
            del tensors
            torch.cuda.empty_cache()

    def test_another_librarys_capture_survives_memory_changing_streams(self):
        driver, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        non_blocking, relaxed, graph = 1, 2, ctypes.c_void_p()
        self.assertEqual(driver.cuStreamCreate(ctypes.byref(stream), non_blocking), 0)
        self.assertEqual(driver.cuStreamBeginCapture_v2(stream, relaxed), 0)
        for _ in range(3):
            with torch.cuda.stream(torch.cuda.Stream()):
                filled(1200 * MIB)
        torch.cuda.empty_cache()
        self.assertEqual(driver.cuStreamEndCapture(stream, ctypes.byref(graph)), 0)
        self.assertEqual(driver.cuGraphDestroy(graph), 0)
        self.assertEqual(driver.cuStreamDestroy_v2(stream), 0)


class GraphTest(AllocatorTest):
    def test_a_replay_neither_suffers_from_nor_harms_later_tensors(self):
        before = sluice.torch.stats().bytes_in_use
        source, graph = filled(MIB), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = (source + 1) * 2 + 1
        for value in range(3):
            torch.cuda.empty_cache()
            later = [filled(MIB, 77) for _ in range(64)]
            source.fill_(value)
            graph.replay()
            self.assertEqual(result.unique().tolist(), [2 * value + 3])
            self.assertEqual(torch.cat(later).unique().tolist(), [77])
        del source, result, later, graph
        for _ in range(100):  # The driver lets go of a graph's objects on a thread of its own.
            torch.cuda._sleep(LONG_CYCLES // 10)
            torch.cuda.empty_cache()
            if sluice.torch.stats().bytes_in_use < before + MIB:
                break
        self.assertLess(sluice.torch.stats().bytes_in_use, before + MIB)

    def test_a_graph_does_not_overwrite_an_input_that_was_dropped_in_its_capture(self):
        source, graph = filled(512 * MIB, 1), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            source = source + 1
            result = source * 2
        # Any later tensor may have the input's memory, so none is made between the two.
        graph.replay()
        graph.replay()
        self.assertEqual(result.max().item(), 4)

    def test_an_output_is_not_reused_while_the_default_stream_reads_it(self):
        copy, graph = filled(MIB), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            output = filled(512 * MIB, 1)
        graph.replay()
        torch.cuda.synchronize()
        torch.cuda._sleep(5 * LONG_CYCLES)
        copy.copy_(output[:MIB])
        del output, graph
        time.sleep(0.1)  # The driver lets go of a graph's objects on a thread of its own.
        with torch.cuda.stream(torch.cuda.Stream()):
            filled(512 * MIB, 2)
        self.assertEqual(copy.max().item(), 1)

    def test_graphed_training_matches_eager(self):
        def gradient(graphed):
            torch.manual_seed(0)
            layers = [torch.nn.Linear(256, 256), torch.nn.GELU(), torch.nn.Linear(256, 1)]
            model = torch.nn.Sequential(*layers).cuda()
            batches = torch.randn(4, 64, 256, device="cuda")
            if graphed:
                model = torch.cuda.make_graphed_callables(model, (batches[0].clone(),))
            for batch in batches:
                model.zero_grad()
                loss = model(batch).square().mean()
                filled(64 * MIB, 255)
                loss.backward()
            return layers[0].weight.grad.clone()

        self.assertTrue(torch.equal(gradient(graphed=True), gradient(graphed=False)))

    def test_another_thread_allocates_during_captures(self):
        stop, errors = threading.Event(), []

        def churn():
            try:
                with torch.cuda.stream(torch.cuda.Stream()):
                    while not stop.is_set():
                        torch.empty(16 * MIB, device="cuda")
            except RuntimeError as error:
                errors.append(error)

        thread, source = threading.Thread(target=churn), filled(MIB, 1)
        thread.start()
        try:
            for _ in range(20):
                graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    result = source + source + source
                graph.replay()
                self.assertEqual(result.max().item(), 3)
        finally:
            stop.set()
            thread.join()
        self.assertEqual(errors, [])

    def test_running_out_of_memory_in_a_capture_leaves_the_next_one_working(self):
        source, graph = filled(MIB, 1), torch.cuda.CUDAGraph()
        with self.assertRaises(torch.OutOfMemoryError), torch.cuda.graph(torch.cuda.CUDAGraph()):
            (source + 1).repeat(4096)
        with torch.cuda.graph(graph):
            result = source + 1
        graph.replay()
        self.assertEqual(result.max().item(), 2)

    def test_pytorch_announces_a_capture_from_outside_it(self):
        result = run_alone("""
            import ctypes
            from sluice import _library
            seen = []
            hook = ctypes.CFUNCTYPE(None, ctypes.c_int)(
                lambda _: seen.append(torch.cuda.is_current_stream_capturing()))
            real = _library.address_of
            _library.address_of = lambda name: (
                ctypes.cast(hook, ctypes.c_void_p).value if "capture" in name else real(name))
            sluice.torch.install()
            x = torch.ones(1, device="cuda")
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                x.add_(1)
            print(seen)
        """)
        self.assertEqual(result.stdout.strip(), "[False, False]", result.stderr)


class TraceTest(AllocatorTest):
    def test_a_trace_is_whole_even_if_the_block_raises(self):
        older = filled(1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.csv.gz")
            with self.assertRaises(KeyError), sluice.torch.record_trace(path):
                del older
                filled(1000)
                raise KeyError
            text = gzip.decompress(path.read_bytes()).decode()
        self.assertEqual(text, "op,id,bytes,stream\nalloc,0,1000,0\nfree,0,1000,0\n")

    def test_a_file_that_cannot_be_written_is_named(self):
        with (
            self.assertRaisesRegex(FileNotFoundError, "no/such/run.csv"),
            sluice.torch.record_trace("/no/such/run.csv"),
        ):
            pass
        with (
            self.assertRaisesRegex(RuntimeError, "/dev/full"),
            sluice.torch.record_trace("/dev/full"),
        ):
            filled(1)


class ProcessTest(unittest.TestCase):
    def test_installing_again_needs_the_same_limit(self):
        sluice.torch.install(limit_bytes=LIMIT)
        self.assertRaisesRegex(RuntimeError, f"limit_bytes={LIMIT}", sluice.torch.install)

    def test_pytorchs_own_pools_are_refused(self):
        for program in [
            "torch.cuda.MemPool()",
            "torch.compile(torch.relu, mode='reduce-overhead')(torch.ones(8, device='cuda'))",
        ]:
            result = run_alone(f"sluice.torch.install(); {program}")
            self.assertRegex(result.stderr, "RuntimeError: .* does not yet support")

    def test_installing_late_is_refused(self):
        result = run_alone("torch.ones(1, device='cuda'); sluice.torch.install()")
        self.assertIn("before anything uses CUDA", result.stderr)

    def test_forked_loaders_and_an_exit_with_work_pending_are_silent(self):
        result = run_alone(f"""
            import warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            sluice.torch.install()
            assert not torch.cuda.is_initialized()
            kept = torch.ones(1000, device="cuda")
            loader = torch.utils.data.DataLoader(
                range(8), num_workers=2, multiprocessing_context="fork")
            print(sum(batch.cuda() for batch in loader).item())
            kept.record_stream(torch.cuda.Stream())
            torch.cuda._sleep({LONG_CYCLES})
        """)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "28\n", ""))


if __name__ == "__main__":
    unittest.main()
