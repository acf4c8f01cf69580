"""The installed wheel, under a real PyTorch on a GPU."""

import ctypes
import gc
import gzip
import pickle
import sys
import tempfile
import threading
import unittest
from pathlib import Path

import torch
from own_process import run_alone
from torch.cuda import _memory_viz

import sluice.torch

MIB = 1 << 20
LIMIT = 2048 * MIB
# About 0.1 s.
LONG_CYCLES = 200_000_000


def setUpModule():
    sluice.torch.install(limit_bytes=LIMIT)


def filled(size, value=0):
    return torch.full((size,), value, dtype=torch.uint8, device="cuda")


def held():
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


def driver(function, *arguments):
    assert ctypes.CDLL("libcuda.so.1")[function](*arguments) == 0, function


def new_stream():
    handle = ctypes.c_void_p()
    driver("cuStreamCreate", ctypes.byref(handle), 1)
    return handle


def segments_of(pool):
    return [s for s in torch.cuda.memory_snapshot() if s["segment_pool_id"] == pool]


class AllocatorTest(unittest.TestCase):
    def setUp(self):
        filled(1).sum()
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()

    def tearDown(self):
        segments, stats = torch.cuda.memory_snapshot(), torch.cuda.memory_stats()
        for segment in segments:
            self.assertEqual(sum(b["size"] for b in segment["blocks"]), segment["total_size"])
        for kind in ["small", "large"]:
            for size, figure in [("total", "reserved"), ("allocated",) * 2, ("active",) * 2]:
                total = sum(s[f"{size}_size"] for s in segments if s["segment_type"] == kind)
                self.assertEqual(total, stats[f"{figure}_bytes.{kind}_pool.current"])

    def record_history(self, **options):
        torch.cuda.memory._record_memory_history(**options)
        self.addCleanup(torch.cuda.memory._record_memory_history, None)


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
        message = r"(?s)^CUDA out of memory. Tried to allocate 3\.00 GiB.*verdict: +limit"
        with self.assertRaisesRegex(torch.OutOfMemoryError, message):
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

    def test_both_modules_count_tensors_and_reset_peaks(self):
        for module in [torch.cuda, torch.accelerator]:
            with self.subTest(module.__name__):
                module.reset_peak_memory_stats()
                before = module.memory_allocated()
                kept = filled(MIB + 1)
                filled(256 * MIB)
                self.assertEqual(module.memory_allocated() - before, MIB + 512)
                self.assertEqual(module.max_memory_allocated() - before, 257 * MIB + 512)
                self.assertGreater(module.memory_reserved(), 257 * MIB)
                del kept
                module.empty_cache()
                self.assertLess(module.memory_reserved(), before + 16 * MIB)
        self.assertIn("Allocated memory", torch.cuda.memory_summary())
        self.assertEqual(torch.cuda.get_allocator_backend(), "sluice")

    def test_the_fraction_limits_tensors_and_pools_alike(self):
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)
        fraction = (held() + 256 * MIB) / torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(fraction)
        self.assertEqual(torch.cuda.get_per_process_memory_fraction(), fraction)
        filled(200 * MIB)
        pool = torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            kept = filled(200 * MIB)
            self.assertRaises(torch.OutOfMemoryError, filled, 200 * MIB)
        self.assertRaises(torch.OutOfMemoryError, filled, 200 * MIB)
        del kept, pool
        filled(200 * MIB)

    def test_cudnn_benchmarks_a_convolution(self):
        image = torch.ones(1, 4, 5, 5, device="cuda")
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self.assertEqual(torch.nn.functional.conv2d(image, image).item(), 100)

    def test_the_profiler_sees_each_tensor(self):
        with torch.profiler.profile(profile_memory=True) as profile:
            filled(8 * MIB)
        sizes = [event.self_device_memory_usage for event in profile.events()]
        self.assertEqual((min(sizes), max(sizes)), (-8 * MIB, 8 * MIB))

    def test_raw_blocks_and_uncached_tensors(self):
        before = torch.cuda.memory_allocated()
        address = torch.cuda.caching_allocator_alloc(1000, stream=torch.cuda.Stream())
        self.assertEqual(torch.cuda.memory_allocated() - before, 1024)
        torch.cuda.caching_allocator_delete(address)
        self.assertRaisesRegex(
            RuntimeError, "invalid", torch.cuda.caching_allocator_delete, address
        )
        torch.cuda.memory.caching_allocator_enable(False)
        uncached = filled(MIB, 3)
        torch.cuda.memory.caching_allocator_enable(True)
        self.assertEqual(torch.cuda.memory_allocated(), before)
        self.assertEqual(uncached.max().item(), 3)

    def test_bad_devices_are_named(self):
        self.assertRaisesRegex(ValueError, "cpu is not a CUDA", sluice.torch.stats, "cpu")
        self.assertRaisesRegex(ValueError, "no cuda:100", sluice.torch.stats, 100)


class HistoryTest(AllocatorTest):
    def test_a_snapshot_has_stacks_and_pytorchs_viewer_reads_it(self):
        self.record_history(stacks="python")
        tensors = [filled(128 * MIB) for _ in range(14)]
        del tensors[::2]
        stitched = filled(768 * MIB + 1)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            filled(MIB)
        snapshot = pickle.loads(pickle.dumps(torch.cuda.memory._snapshot()))
        blocks = {b["address"]: b for s in snapshot["segments"] for b in s["blocks"]}
        block = blocks[stitched.data_ptr()]
        self.assertEqual(block["requested_size"], 768 * MIB + 1)
        self.assertEqual(block["frames"][0]["name"], "filled")
        actions = {entry["action"] for entry in snapshot["device_traces"][0]}
        self.assertLessEqual({"alloc", "free_completed", "segment_map", "segment_unmap"}, actions)
        for view in [_memory_viz.trace_plot, _memory_viz.segment_plot, _memory_viz.segsum]:
            self.assertTrue(view(snapshot))
        self.assertIn("768.0MiB", _memory_viz.trace(snapshot))
        del graph

    def test_running_out_tells_observers_and_names_the_users_line(self):
        seen = []
        torch._C._cuda_attach_out_of_memory_observer(lambda *figures: seen.append(figures))
        self.record_history()
        layer, line = torch.nn.Linear(16384, 16384, device="cuda"), sys._getframe().f_lineno
        with self.assertRaisesRegex(torch.OutOfMemoryError, f"1.00 GiB in 2 blocks: .*py:{line} "):
            filled(1536 * MIB)
        self.assertEqual([figures[:3] for figures in seen], [(0, 1536 * MIB, LIMIT)])
        trace = torch.cuda.memory._snapshot()["device_traces"][0]
        self.assertEqual([e["size"] for e in trace if e["action"] == "oom"], [1536 * MIB])
        del layer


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
        stream, relaxed, graph = new_stream(), 2, ctypes.c_void_p()
        driver("cuStreamBeginCapture_v2", stream, relaxed)
        for _ in range(3):
            with torch.cuda.stream(torch.cuda.Stream()):
                filled(1200 * MIB)
        torch.cuda.empty_cache()
        driver("cuStreamEndCapture", stream, ctypes.byref(graph))
        driver("cuGraphDestroy", graph)
        driver("cuStreamDestroy_v2", stream)

    def test_an_external_stream_may_be_destroyed_before_its_tensor(self):
        before, handle = held(), new_stream()
        with torch.cuda.stream(torch.cuda.ExternalStream(handle.value)):
            tensor = filled(1200 * MIB, 1)
        torch.cuda.synchronize()
        driver("cuStreamDestroy_v2", handle)
        del tensor
        self.assertEqual(filled(1200 * MIB, 2).max().item(), 2)
        self.assertEqual(held(), before)

    def test_a_green_contexts_work_keeps_the_memory_that_it_reads(self):
        result = run_alone(f"""
            from torch.cuda.green_contexts import GreenContext
            sluice.torch.install()
            def filled(value): return torch.full((1 << 26,), value, device="cuda")
            def read_late(tensor):
                torch.cuda._sleep({LONG_CYCLES})
                copy.copy_(tensor)
            copy, green = filled(0), GreenContext.create(16, 0)
            read_late(filled(0))
            stream, source = green.Stream(), filled(1)
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                read_late(source)
            source.record_stream(stream)
            del source
            filled(9)
            stream.synchronize()
            print(copy.max().item())
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                read_late(filled(2))
            torch.cuda.empty_cache()
            print(stream.query(), copy.max().item())
            green.set_context()
            read_late(filled(3))
            torch.cuda.empty_cache()
            print(torch.cuda.current_stream().query(), copy.max().item())
            green.pop_context()
        """)
        self.assertEqual(result.stdout, "1\nTrue 2\nTrue 3\n", result.stderr)


class GraphTest(AllocatorTest):
    def test_a_replay_neither_suffers_from_nor_harms_later_tensors(self):
        before = held()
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
        self.assertEqual(held(), before)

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

    def test_a_dropped_input_is_not_given_to_a_capture_that_has_no_other_memory(self):
        source = filled(1200 * MIB, 1)
        with self.assertRaises(torch.OutOfMemoryError), torch.cuda.graph(torch.cuda.CUDAGraph()):
            source.add_(1)
            del source
            filled(1200 * MIB)
        filled(1200 * MIB)

    def test_graphs_in_one_pool_hold_the_largest_and_outlive_each_other(self):
        before, pool, graphs = held(), torch.cuda.graph_pool_handle(), []
        total = torch.zeros((), device="cuda")
        for size in [64, 128, 256, 32]:
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1], pool=pool):
                for _ in range(3):
                    total += filled(size * MIB, 1).max()
        self.assertLessEqual(held() - before, 264 * MIB)
        del graphs[:2]
        torch.cuda.empty_cache()
        canaries = [filled(16 * MIB, 77) for _ in range(32)]
        graphs[0].replay()
        self.assertEqual(total.item(), 3)
        self.assertEqual({canary.min().item() for canary in canaries}, {77})

    def test_a_failed_capture_leaves_nothing(self):
        result = run_alone("""
            sluice.torch.install()
            try:
                with torch.cuda.graph(torch.cuda.CUDAGraph()):
                    torch.ones(1 << 28, device="cuda").max().item()
            except RuntimeError:
                print("failed")
            torch.empty(1 << 28, device="cuda")
            torch.cuda.empty_cache()
            print(torch.cuda.memory_reserved() >> 22, len(torch.cuda.memory_snapshot()) < 2)
        """)
        self.assertEqual(result.stdout, "failed\n0 True\n", result.stderr)

    def test_a_checkpoint_brings_back_its_tensors(self):
        graphs, pool = [torch.cuda.CUDAGraph() for _ in range(2)], torch.cuda.graph_pool_handle()
        with torch.cuda.graph(graphs[0], pool=pool):
            outputs = [filled(size) for size in [100, 8 * MIB]]
        addresses = {output.data_ptr() for output in outputs}
        state = torch._C._cuda_getCheckpointState(0, pool)
        del outputs
        with torch.cuda.graph(graphs[1], pool=pool):
            later = filled(16 * MIB)
        torch._C._cuda_setCheckpointPoolState(0, state, [later.untyped_storage()._cdata], [])
        del later
        self.assertTrue(torch._C._cuda_checkPoolLiveAllocations(0, pool, addresses))
        for address in addresses:
            torch.cuda.caching_allocator_delete(address)
        del graphs
        torch.cuda.empty_cache()
        self.assertEqual(segments_of(pool), [])

    def test_compiled_graphs_that_branch_match_eager(self):
        def model(x, weight):
            y = (x @ weight).relu()
            torch._dynamo.graph_break()
            return (y @ weight).sin() if y.sum() > 4096 else (y.repeat(64, 1) @ weight).cos()

        self.addCleanup(torch.compiler.reset)
        weight = torch.randn(64, 64, device="cuda", requires_grad=True)
        for mode in ["reduce-overhead", "max-autotune"]:
            torch.compiler.reset()
            compiled = torch.compile(model, mode=mode)
            with torch._inductor.config.patch({"triton.slow_path_cudagraph_asserts": True}):
                for scale in [1, 1, 1, 1, 1e-3, 1e-3, 1e-3, 1, 1e-3]:
                    x = scale * torch.randn(64, 64, device="cuda")
                    torch.compiler.cudagraph_mark_step_begin()
                    (actual,) = torch.autograd.grad(compiled(x, weight).mean(), weight)
                    (expected,) = torch.autograd.grad(model(x, weight).mean(), weight)
                    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-2)
            manager = torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False)
            self.assertGreater(manager.debug_checkpointing_counter, 0)


class MemPoolTest(AllocatorTest):
    def test_a_pool_keeps_its_memory_apart_until_it_goes(self):
        before, pool = held(), torch.cuda.MemPool()
        with torch.cuda.use_mem_pool(pool):
            self.assertEqual(pool.use_count(), 2)
            address = filled(64 * MIB).data_ptr()
        self.assertEqual(held() - before, 64 * MIB)
        self.assertEqual([segment["address"] for segment in pool.snapshot()], [address])
        self.assertNotEqual(filled(64 * MIB).data_ptr(), address)
        del pool
        self.assertEqual(held(), before)

    def test_a_pool_lends_its_memory_only_if_asked(self):
        for lends in [False, True]:
            pool = torch.cuda.MemPool(use_on_oom=lends)
            with torch.cuda.use_mem_pool(pool):
                address = filled(1200 * MIB).data_ptr()
            if lends:
                self.assertEqual(filled(1200 * MIB).data_ptr(), address)
            else:
                self.assertRaises(torch.OutOfMemoryError, filled, 1200 * MIB)
            del pool

    def test_a_pools_allocator_supplies_it_and_may_run_python(self):
        calls, litter = [], [filled(MIB)]
        void, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

        @ctypes.CFUNCTYPE(void, size, number, void)
        def allocate(size, _device, _stream):
            litter.clear()
            driver("cuMemAlloc_v2", ctypes.byref(address := void()), ctypes.c_size_t(size))
            calls.append(address.value)
            return address.value

        @ctypes.CFUNCTYPE(None, void, size, number, void)
        def free(address, _size, _device, _stream):
            driver("cuMemFree_v2", void(address))
            calls.remove(address)

        functions = [ctypes.cast(function, void).value for function in [allocate, free]]
        pool = torch.cuda.MemPool(torch._C._cuda_customAllocator(*functions))
        with torch.cuda.use_mem_pool(pool):
            tensors = [filled(MIB, value) for value in range(3)]
        self.assertEqual(calls, [tensors[0].data_ptr(), tensors[2].data_ptr()])
        del pool, tensors[:2]
        torch.cuda.empty_cache()
        self.assertEqual((len(calls), tensors.pop().max().item()), (1, 2))
        torch.cuda.empty_cache()
        self.assertEqual(calls, [])

    def test_nccl_registers_a_pools_present_and_later_segments(self):
        result = run_alone(
            """
            import ctypes, tempfile
            import torch.distributed as dist
            sluice.torch.install()
            device = torch.device("cuda", 0)
            store = f"file://{tempfile.mkdtemp()}/store"
            dist.init_process_group("nccl", store, rank=0, world_size=1, device_id=device)
            backend = dist.group.WORLD._get_backend(device)
            nccl, void, size = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p, ctypes.c_size_t
            @ctypes.CFUNCTYPE(void, size)
            def allocate(count):
                nccl.ncclMemAlloc(ctypes.byref(address := void()), size(count))
                return address.value
            functions = [ctypes.cast(call, void).value for call in [allocate, nccl.ncclMemFree]]
            pool = torch.cuda.MemPool(torch._C._cuda_customAllocator(*functions))
            with torch.cuda.use_mem_pool(pool):
                first = torch.ones(3 << 22, device=device)
            backend.register_mem_pool(pool)
            with torch.cuda.use_mem_pool(pool):
                second = torch.ones(5 << 22, device=device)
            dist.all_reduce(second)
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                dist.all_reduce(first)
            graph.replay()
            print("sum", (first[0] + second[0]).item(), flush=True)
            # This raises if a segment was not registered.
            backend.deregister_mem_pool(pool)
            del graph, first, second, pool
            dist.destroy_process_group()
            """,
            NCCL_SOCKET_IFNAME="lo",
        )
        self.assertEqual((result.returncode, result.stdout[-8:]), (0, "sum 2.0\n"), result.stderr)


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


if __name__ == "__main__":
    unittest.main()
