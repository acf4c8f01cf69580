"""sluice.torch.Pool, under a real PyTorch on a GPU. TurnsTest needs the GPU to itself."""

import concurrent.futures
import copy
import ctypes
import gc
import io
import itertools
import os
import sys
import tempfile
import threading
import types
import unittest
from gc import freeze
from pathlib import Path

import safetensors.torch
import torch

import sluice.torch

MIB = 1 << 20
LIMIT = 2048 * MIB


def setUpModule():
    sluice.torch.install(limit_bytes=LIMIT)


def filled(size, value=0):
    return torch.full((size,), value, dtype=torch.uint8, device="cuda")


def sleeping_bytes():
    return sluice.torch.stats().sleeping_bytes


def capture(function, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        output = function()
    return graph, output


class PoolTest(unittest.TestCase):
    def setUp(self):
        gc.collect()
        torch.cuda.empty_cache()
        self.pool = sluice.torch.Pool("weights")

    def tearDown(self):
        del self.pool

    def test_two_models_take_turns_in_a_limit_that_fits_one(self):
        filled(1).min()
        before = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
        with self.pool:
            weights = filled(1500 * MIB, 7)
        self.pool.sleep()
        self.assertTrue(self.pool.is_asleep)
        self.assertEqual((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()), before)
        self.assertEqual(sleeping_bytes(), 1500 * MIB)
        with self.assertRaisesRegex(RuntimeError, "'weights'.*asleep"), self.pool:
            filled(1)
        rival = filled(1500 * MIB, 1)
        self.assertRaisesRegex(torch.OutOfMemoryError, "CUDA out of memory", self.pool.wake)
        del rival
        self.pool.wake()
        self.assertEqual((weights.min().item(), weights.max().item()), (7, 7))
        self.assertEqual(sluice.torch.stats().host_copy_bytes, 0)

    def test_a_graph_works_again_and_other_graphs_work_meanwhile(self):
        # The pool's are the first uses of cuBLAS on the stream, and of the generator in a graph.
        stream = torch.cuda.Stream()
        torch.ones(8, 8, device="cuda").mm(torch.ones(8, 8, device="cuda"))
        torch._C._cuda_clearCublasWorkspaces()

        def layer(matrix):
            product = (
                torch.nn.functional.linear(matrix[:16], matrix, matrix[0]) + matrix[:16] @ matrix
            )
            return product + 0 * torch.rand_like(product)

        with self.pool:
            inside = torch.ones(8192, 8192, dtype=torch.bfloat16, device="cuda")
            layer(inside)
            graph, output = capture(lambda: layer(inside), stream=stream)
        outside = torch.ones_like(inside)
        other_graph, other_output = capture(lambda: layer(outside), stream=stream)
        self.pool.sleep()
        # Only the matrix and the graph's temporaries sleep.
        self.assertLess(sleeping_bytes(), inside.nbytes + 8 * MIB)
        other_graph.replay()
        self.assertEqual(other_output.unique().tolist(), [16384])
        self.assertEqual(layer(outside).unique().tolist(), [16384])
        self.pool.wake()
        inside.fill_(2)
        graph.replay()
        self.assertEqual(output.unique().tolist(), [65536])

    def test_using_a_sleeping_tensor_is_an_error_until_it_wakes(self):
        with self.pool:
            model = torch.nn.Linear(64, 64, device="cuda")
            model(torch.ones(64, device="cuda")).sum().backward()
            view, doomed = filled(4 * MIB, 7)[MIB:], filled(MIB)
        outside, weight = torch.ones(64, device="cuda"), model.weight.tolist()
        uses = [
            lambda: model(outside),
            lambda: model.bias.grad.sum(),
            lambda: view[5:].add_(0),
            lambda: outside.copy_(view[:64]),
            view.cpu,
        ]
        for _ in range(2):
            self.pool.sleep()
            self.pool.sleep()
            for use in uses:
                self.assertRaisesRegex(RuntimeError, "Sluice.*'weights' is asleep", use)
            self.assertEqual((view.shape, outside.ne(0).sum().item()), ((3 * MIB,), 64))
            doomed = None
            self.pool.wake()
            for use in uses:
                use()
            with self.pool:
                uses.append(filled(1).cpu)
        self.assertEqual(
            (model.weight.tolist(), view.unique().tolist(), doomed), (weight, [7], None)
        )

    def test_a_tensor_that_pythons_collector_cannot_see_is_guarded_too(self):
        outside = torch.ones(64, 64, device="cuda", requires_grad=True)
        scripted = io.BytesIO()
        torch.jit.save(torch.jit.script(torch.nn.Linear(64, 64)), scripted)
        scripted.seek(0)
        with self.pool:
            activations = outside.exp().sin().sum()
            sparse = torch.eye(64, device="cuda").to_sparse()
            compressed = torch.eye(64, device="cuda").to_sparse_csr()
            module = torch.jit.load(scripted).cuda()
            frozen, grown = filled(MIB, 7), filled(0).resize_(MIB).fill_(3)
            with torch.cuda.use_mem_pool(_mem_pool := torch.cuda.MemPool()):
                apart = filled(MIB, 5)
        one = torch.ones_like(activations)
        # Sluice does not hear of this call.
        freeze()
        self.addCleanup(gc.unfreeze)
        uses = {
            "saved": lambda: torch.autograd.grad(activations, outside, one, retain_graph=True)[0],
            "sparse": lambda: sparse @ outside,
            "compressed": lambda: compressed @ outside,
            "scripted": lambda: module(outside),
            "frozen": frozen.cpu,
            "grown": grown.cpu,
        }
        expected = {name: use() for name, use in uses.items()}
        for _ in range(2):
            self.pool.sleep()
            for name, use in uses.items():
                with self.subTest(name):
                    # Some Pythons show frozen objects to the search.
                    named = "|asleep" if name in ("frozen", "grown") else ""
                    self.assertRaisesRegex(RuntimeError, "Storage that is invalid" + named, use)
            self.assertEqual(apart.max().item(), 5)
            self.pool.wake()
            for name, use in uses.items():
                self.assertTrue(torch.equal(use(), expected[name]), name)

    def test_a_tensor_that_got_its_memory_second_hand_is_guarded_too(self):
        outside = torch.ones(64, device="cuda", requires_grad=True)
        with self.pool:
            first, values = filled(MIB, 7), torch.ones(64, device="cuda")
            activation = outside.exp()
            loss = activation.sum()
        indices, one = torch.arange(64, device="cuda")[None], torch.ones_like(loss)
        # The rest are made after a sleep, and take no new block from the pool.
        self.pool.sleep()
        self.pool.wake(keep_host_copy=True)
        frozen = torch.from_dlpack(first)
        gc.freeze()
        self.addCleanup(gc.unfreeze)
        interface = types.SimpleNamespace(__cuda_array_interface__=first.__cuda_array_interface__)
        lent = torch.as_tensor(interface, device="cuda")
        self.assertEqual(lent.data_ptr(), first.data_ptr())
        sparse = torch.sparse_coo_tensor(indices, values._lazy_clone(), [64], is_coalesced=True)
        activation._lazy_clone()
        del activation
        uses = {
            "frozen import": frozen.cpu,
            "import": torch.from_dlpack(first).cpu,
            "array interface": lent.cpu,
            "lazy clone": first._lazy_clone().cpu,
            "lazy clone that C++ holds": sparse.to_dense,
            "original that C++ holds": lambda: torch.autograd.grad(
                loss, outside, one, retain_graph=True
            )[0],
        }
        for contents in ["unchanged", "keep"]:
            self.pool.sleep(contents)
            for name, use in uses.items():
                with self.subTest(name):
                    self.assertRaisesRegex(RuntimeError, "Sluice.*'weights' is asleep", use)
            self.pool.wake()
        maxima = [round(use().max().item()) for use in uses.values()]
        self.assertEqual(maxima, [7, 7, 7, 7, 1, 3])

    def test_a_borrower_that_is_sparse_or_out_of_the_collectors_sight_is_guarded(self):
        def borrow(tensor):
            interface = tensor.__cuda_array_interface__
            owner = types.SimpleNamespace(__cuda_array_interface__=interface)
            return torch.as_tensor(owner, device="cuda")

        with self.pool:
            values = torch.full((4,), 7.0, device="cuda")
        starts, places = torch.arange(5, device="cuda"), torch.arange(4, device="cuda")
        parameter = torch.nn.Parameter(torch.zeros_like(values))
        lent = borrow(values)
        gc.freeze()
        self.addCleanup(gc.unfreeze)
        parameter.data = torch.from_dlpack(values)
        imported = torch.from_dlpack(values)
        # Sluice does not hear of this call.
        freeze()
        borrowers = {"lent": lent, "parameter": parameter, "imported": imported}
        borrowers["coo"] = torch.sparse_coo_tensor(places[None], borrow(values), [4])
        for layout, shape in [
            (torch.sparse_csr, [4]),
            (torch.sparse_csc, [4]),
            (torch.sparse_bsr, [4, 1, 1]),
            (torch.sparse_bsc, [4, 1, 1]),
        ]:
            borrowers[str(layout)] = torch.sparse_compressed_tensor(
                starts, places, borrow(values.view(shape)), [4, 4], layout=layout, device="cuda"
            )
        self.pool.sleep()
        for name, borrower in borrowers.items():
            with self.subTest(name):
                self.assertRaisesRegex(RuntimeError, "Sluice.*'weights' is asleep", borrower.cpu)
        self.pool.wake()
        for name, borrower in borrowers.items():
            self.assertEqual(borrower.cpu().to_dense().sum().item(), 28, name)

    def test_an_interrupted_sleep_or_wake_is_mended_by_the_next_call(self):
        def interrupt(change, after):
            """Raises as Ctrl-C would, at each of the guard's lines in turn."""
            lines = itertools.count()

            def trace(frame, event, _):
                if event == "line" and next(lines) == after:
                    raise KeyboardInterrupt
                return trace if frame.f_code.co_name in ("_set_errors", "allow_use") else None

            sys.settrace(trace)
            try:
                self.assertRaises(KeyboardInterrupt, change)
            finally:
                sys.settrace(None)

        with self.pool:
            tensors = [filled(1, 7) for _ in range(8)]
        for after in range(16):
            interrupt(self.pool.sleep, after)
            self.assertEqual([each.item() for each in tensors], [7] * 8)
            self.pool.sleep()
            interrupt(self.pool.wake, after)
            self.pool.sleep()
            for each in tensors:
                self.assertRaisesRegex(RuntimeError, "'weights' is asleep", each.item)
            interrupt(self.pool.wake, after)
            self.pool.wake()
            self.assertEqual([each.item() for each in tensors], [7] * 8)

    def test_a_quantized_tensor_stays_awake(self):
        source = torch.full((MIB,), 3.0, device="cuda")
        with self.pool:
            quantized = torch.quantize_per_tensor(source, 0.5, 0, torch.qint8)
            copied = quantized.clone()
        self.pool.sleep()
        self.assertEqual(sleeping_bytes(), 0)
        for each in [quantized, copied]:
            self.assertTrue(torch.equal(each.dequantize(), source))

    def test_a_refused_sleep_leaves_tensors_usable_and_a_refused_wake_does_not(self):
        with self.pool:
            weights = filled(1500 * MIB, 7)
        with self.assertRaisesRegex(RuntimeError, "being captured"):
            capture(lambda: (filled(1), self.pool.sleep()))
        self.assertEqual(weights.max().item(), 7)
        self.pool.sleep("discard")
        _rival = filled(1500 * MIB)
        self.assertRaises(torch.OutOfMemoryError, self.pool.wake)
        self.assertRaisesRegex(RuntimeError, "asleep", weights.max)

    def test_replaying_a_graph_is_an_error_only_if_it_uses_a_sleeping_pool(self):
        def operations(matrix, other):
            return {
                "product": lambda: other @ matrix,
                "small product": lambda: other[:2] @ matrix,
                "copy": lambda: other.copy_(matrix),
                "fill": matrix.zero_,
                "strided": lambda: other + matrix.t(),
                "concatenation": lambda: torch.cat([other, matrix]),
                "list": lambda: torch._foreach_add_([other], [matrix]),
                "sum": lambda: matrix.sum(0),
                "attention": lambda: torch.nn.functional.scaled_dot_product_attention(
                    *(each.view(1, 8, -1, 64) for each in (other, matrix, other))
                ),
            }

        other = torch.ones(1024, 1024, dtype=torch.bfloat16, device="cuda")
        with self.pool:
            inside = torch.ones_like(other)
            own, _output = capture(lambda: other + 1)
        uses, strangers = operations(inside, other), operations(other.clone(), other)
        users, bystanders = {"own memory": own}, {}
        for name, use in uses.items():
            use(), strangers[name]()
            users[name], _ = capture(use)
            # These leave the pool's addresses all over the stack.
            for each in uses.values():
                each()
            torch._foreach_add_([inside] * 100, 0)
            bystanders[name], _ = capture(strangers[name])
        self.pool.sleep()
        for name, graph in users.items():
            with self.subTest(name):
                self.assertRaisesRegex(RuntimeError, "graph uses the pool 'weights'", graph.replay)
        for name, graph in bystanders.items():
            with self.subTest(name):
                graph.replay()
        self.pool.wake()
        inside.fill_(3)
        users["copy"].replay()
        self.assertEqual(other.unique().tolist(), [3])

    def test_a_captured_backward_pass_is_not_taken_for_a_user_of_an_earlier_ones_pool(self):
        def step(weight):
            product = torch.cat([weight.t() * weight, weight[:7]]).cumsum(1)[::2] @ weight
            return torch.autograd.grad(product.softmax(0).amax(1).sum(), weight)[0]

        with self.pool:
            inside = torch.ones(256, 256, device="cuda", requires_grad=True)
        outside = torch.ones_like(inside, requires_grad=True)
        expected = step(outside)
        # This leaves the pool's addresses on the stack of autograd's thread.
        trigger = outside * 1
        trigger.register_hook(lambda _: torch._foreach_add_([inside.detach()] * 100, 0) and None)
        torch.autograd.grad(trigger.sum(), outside)
        del trigger
        step(inside)
        graph, gradient = capture(lambda: step(outside))
        self.pool.sleep()
        graph.replay()
        self.assertTrue(torch.equal(gradient, expected))

    def test_the_search_for_tensors_disturbs_nothing(self):
        class Odd(torch.Tensor):
            grad = property(lambda self: self.missing)

        original, stop = filled(MIB), threading.Event()
        clones = [original._lazy_clone() for _ in range(5000)]
        _odd = original.as_subclass(Odd)

        def build_and_clone():
            while not stop.is_set():
                clones.append(original._lazy_clone())
                tuple(each for each in range(100_000))

        with concurrent.futures.ThreadPoolExecutor() as threads:
            building = threads.submit(build_and_clone)
            try:
                for _ in range(20):
                    self.pool.sleep()
                    self.pool.wake()
            finally:
                stop.set()
            building.result()
        self.assertTrue(torch._C._is_cow_tensor(clones[0]))

    def test_a_compiled_function_may_freeze_and_import(self):
        def function(tensor):
            gc.freeze()
            return torch.from_dlpack(tensor + 1) * 2

        self.addCleanup(gc.unfreeze)
        self.addCleanup(torch.compiler.reset)
        self.assertEqual(torch.compile(function, backend="eager")(filled(1, 3)).item(), 8)

    def test_the_dropout_state_that_all_rnns_share_stays_awake(self):
        def run_an_rnn():
            rnn = torch.nn.LSTM(8, 8, num_layers=2, dropout=0.5, device="cuda")
            return rnn(torch.ones(4, 2, 8, device="cuda"))[0]

        with self.pool:
            run_an_rnn()
        gc.collect()
        self.pool.sleep()
        self.assertEqual(sleeping_bytes(), 0)
        self.assertTrue(run_an_rnn().isfinite().all())

    def test_a_graph_cannot_share_memory_across_pools_or_sleep_in_its_capture(self):
        with self.pool:
            graph, _output = capture(lambda: filled(MIB))
            with self.assertRaisesRegex(RuntimeError, "being captured"):
                capture(lambda: (filled(1), self.pool.sleep()))
        with self.assertRaisesRegex(RuntimeError, "captured in the pool 'weights'"):
            capture(lambda: (_output.add_(1), filled(MIB)), pool=graph.pool())

    def test_a_compiled_functions_graphs_sleep(self):
        compiled = torch.compile(lambda x: torch.relu(x @ x) + 1, mode="reduce-overhead")
        self.addCleanup(torch.compiler.reset)
        with self.pool:
            matrix = torch.ones(2048, 2048, device="cuda")
            for _ in range(3):
                compiled(matrix)
        self.pool.sleep("discard")
        self.assertGreaterEqual(sleeping_bytes(), 2 * matrix.nbytes)
        outside = torch.ones(2048, 2048, device="cuda")
        self.assertRaisesRegex(RuntimeError, "'weights'.* asleep", compiled, outside)
        self.assertEqual((outside @ outside).unique().tolist(), [2048])
        self.pool.wake()
        output = compiled(matrix.fill_(2))
        self.assertEqual(output.unique().tolist(), [8193])
        self.pool.sleep()
        self.assertRaisesRegex(RuntimeError, "asleep", output.sum)
        self.pool.wake()

    def test_the_innermost_block_gets_the_threads_tensors_and_gradients(self):
        inner, others = sluice.torch.Pool("inner"), []
        with self.pool:
            weight = torch.ones(4 * MIB, device="cuda", requires_grad=True)
            with inner:
                cache = filled(2 * MIB)
            thread = threading.Thread(target=lambda: others.append(filled(MIB)))
            thread.start()
            thread.join()
            (weight * weight).sum().backward()
        self.assertTrue(torch.autograd.is_multithreading_enabled())
        inner.sleep("discard")
        self.assertEqual(
            (sleeping_bytes(), sluice.torch.stats().host_copy_bytes), (cache.nbytes, 0)
        )
        self.pool.sleep()
        self.assertEqual(sleeping_bytes(), cache.nbytes + 2 * weight.nbytes)
        self.pool.wake()
        self.assertEqual(weight.grad.unique().tolist(), [2])

    def test_sleep_waits_for_any_stream_and_an_unchanged_pool_keeps_its_copy(self):
        with self.pool:
            weights = filled(64 * MIB)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            weights += 3
        for contents in ["keep", "unchanged"]:
            self.pool.sleep(contents)
            self.pool.wake(keep_host_copy=True)
            self.assertEqual(sluice.torch.stats().host_copy_bytes, weights.nbytes)
            self.assertEqual((weights.min().item(), weights.max().item()), (3, 3))

    def test_a_dropped_pool_goes_with_its_last_tensor(self):
        before = torch.cuda.memory_reserved()
        for sleeps in [False, True]:
            with sluice.torch.Pool("brief") as pool:
                tensor = filled(64 * MIB)
            if sleeps:
                pool.sleep()
            del pool, tensor
            self.assertEqual(torch.cuda.memory_reserved(), before)
            self.assertEqual(sluice.torch.stats().host_copy_bytes, 0)

    def test_bad_arguments_are_named(self):
        self.assertRaisesRegex(ValueError, "empty", sluice.torch.Pool, "")
        self.assertRaisesRegex(ValueError, "not a CUDA", sluice.torch.Pool, "a", "cpu")
        self.assertRaisesRegex(ValueError, "'discard'", self.pool.sleep, True)
        self.assertRaisesRegex(TypeError, "cannot be copied", copy.copy, self.pool)

    def test_a_file_loads_as_its_own_library_reads_it(self):
        saved = {
            "scalar": torch.tensor(3.5),
            "empty": torch.zeros(0, 4),
            "größe": torch.arange(7, dtype=torch.int8),
            "mask": torch.rand(5, 3) > 0.5,
            "small": torch.randn(3, 5).to(torch.float8_e4m3fn),
            "large": torch.randn(4099, 4099).bfloat16(),
        }
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.safetensors")
            safetensors.torch.save_file(saved, path, {"format": "pt"})
            loaded = self.pool.load_safetensors(path)
            self.pool.sleep()
            self.assertGreater(sleeping_bytes(), saved["large"].nbytes)
            self.assertRaisesRegex(RuntimeError, "asleep", self.pool.load_safetensors, path)
            self.pool.wake()
            on_host = {name: tensor.cpu() for name, tensor in loaded.items()}
            self.assertEqual(safetensors.torch.save(on_host), safetensors.torch.save(saved))
            os.truncate(path, path.stat().st_size - 1)
            self.assertRaisesRegex(ValueError, "cut off", self.pool.load_safetensors, path)


WIDTH, LAYERS, ROUNDS = 4096, 6, 100


def decode(weights, state, cache):
    for index, weight in enumerate(weights):
        cache[index] = state
        state = torch.tanh(cache[index] @ weight)
    return state


def usage():
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGESIZE"), len(list(Path("/proc/self/fd").iterdir()))


def serve(connection):
    """The decoder. It answers each set of weights with its output, or None if it cannot wake."""
    sluice.torch.install()
    pool = sluice.torch.Pool("decoder")
    options = {"dtype": torch.bfloat16, "device": "cuda"}
    prompt = torch.linspace(-1, 1, 8 * WIDTH, **options).view(8, WIDTH)
    with pool:
        weights = [torch.zeros(WIDTH, WIDTH, **options) for _ in range(LAYERS)]
        cache = torch.zeros(24576, 8, WIDTH, **options)
        decode(weights, prompt, cache)
        graph, output = capture(lambda: decode(weights, prompt, cache))
    graph.replay()
    pool.sleep("discard")
    connection.send(None)
    while (received := connection.recv()) is not None:
        answer = None
        try:
            pool.wake()
            torch._foreach_copy_(weights, received)
            graph.replay()
            answer = output.cpu().tolist()
            pool.sleep("discard")
        except torch.OutOfMemoryError:
            pass
        del received
        connection.send((answer, usage()))


def hold(connection):
    tensor = connection.recv()
    connection.send(tensor.max().item())
    connection.recv()


class TurnsTest(unittest.TestCase):
    def start(self, target):
        context = torch.multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=target, args=[theirs], daemon=True)
        process.start()
        theirs.close()
        self.addCleanup(process.join)
        self.addCleanup(ours.close)
        self.addCleanup(process.kill)
        return process, ours

    def leave_only(self, room_bytes):
        torch.cuda.empty_cache()
        cuda, ballast = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64()
        size = ctypes.c_size_t(torch.cuda.mem_get_info()[0] - room_bytes)
        self.assertEqual(cuda.cuMemAlloc_v2(ctypes.byref(ballast), size), 0)
        self.addCleanup(cuda.cuMemFree_v2, ballast)

    def test_a_pool_does_not_sleep_until_its_receiver_has_gone(self):
        process, receiver = self.start(hold)
        with sluice.torch.Pool("sent") as pool:
            tensor = filled(MIB, 5)
        receiver.send(tensor)
        self.assertEqual(receiver.recv(), 5)
        self.assertRaisesRegex(RuntimeError, "another process still has", pool.sleep)
        process.kill()
        process.join()
        pool.sleep()
        pool.wake()
        self.assertEqual(tensor.max().item(), 5)

    def test_a_trainer_and_a_graphed_decoder_take_turns(self):
        _, decoder = self.start(serve)
        pool = sluice.torch.Pool("trainer")
        prompt = torch.linspace(-1, 1, 8 * WIDTH, dtype=torch.bfloat16, device="cuda").view(8, -1)
        with pool:
            weights = [torch.randn(WIDTH, WIDTH, device="cuda") / 64 for _ in range(LAYERS)]
            optimizer = torch.optim.Adam([w.requires_grad_() for w in weights], fused=True)

        def train():
            with pool:
                state = prompt.float()
                for weight in weights:
                    state = torch.tanh(state @ weight)
                (state - 0.5).square().mean().backward()
                optimizer.step()
                optimizer.zero_grad()
            published = [weight.detach().bfloat16() for weight in weights]
            return published, decode(published, prompt, prompt.new_empty(LAYERS, 8, WIDTH)).tolist()

        published, last = train()
        decoder.recv()
        # The trainer has 1152 MiB between steps, and the decoder needs 1728.
        self.leave_only(1024 * MIB)
        decoder.send(published)
        self.assertIsNone(decoder.recv()[0])

        history = []
        for step in range(2, ROUNDS + 2):
            del published
            torch.cuda.ipc_collect()
            published, expected = train()
            pool.sleep()
            torch.cuda.empty_cache()
            decoder.send(published)
            answer, decoders_usage = decoder.recv()
            self.assertTrue(answer == expected and answer != last, step)
            last = answer
            history.append((torch.cuda.mem_get_info()[0], *usage(), *decoders_usage))
            pool.wake(keep_host_copy=step % 10 != 0)
        self.assertEqual(optimizer.state[weights[0]]["step"].item(), ROUNDS + 1)
        # The card's free bytes, and each process's resident bytes and descriptors.
        slack = [0, 32 * MIB, 0, 32 * MIB, 0]
        for early, late, most in zip(history[15], history[-5], slack, strict=True):
            self.assertLessEqual(abs(late - early), most, (history[15], history[-5]))


if __name__ == "__main__":
    unittest.main()
