"""Installing the wheel under a real PyTorch on a GPU, and passing tensors between processes."""

import unittest

from own_process import run_alone

import sluice.torch

MIB = 1 << 20
LIMIT = 2048 * MIB
# About 0.1 s.
LONG_CYCLES = 200_000_000


class ProcessTest(unittest.TestCase):
    def test_installing_again_needs_the_same_limit(self):
        sluice.torch.install(limit_bytes=LIMIT)
        sluice.torch.install(limit_bytes=LIMIT)
        self.assertRaisesRegex(RuntimeError, f"limit_bytes={LIMIT}", sluice.torch.install)

    def test_the_environment_installs_it_and_the_program_may_change_the_limit(self):
        program = """
            def fits(size):
                try: return torch.empty(size, dtype=torch.uint8, device="cuda") is not None
                except torch.OutOfMemoryError: return False
            print(torch.cuda.get_allocator_backend(), fits(1 << 30))
            import sluice.torch
            sluice.torch.install()
            print(fits(1 << 30))
        """
        result = run_alone(
            program, "torch", SLUICE_TORCH="1", SLUICE_TORCH_LIMIT_BYTES=str(MIB << 6)
        )
        self.assertEqual(result.stdout, "sluice False\nTrue\n", result.stderr)

    def test_pytorchs_settings_apply(self):
        program = """
            torch.cuda.get_device_capability()
            sluice.torch.install()
            torch.cuda.empty_cache()
            print(torch.cuda.memory_stats()["num_sync_all_streams"])
            tensor = torch.empty(9 << 20, dtype=torch.uint8, device="cuda")
            print(torch.cuda.get_per_process_memory_fraction(), torch.cuda.memory_allocated() >> 20)
        """
        settings = "per_process_memory_fraction:0.25,roundup_power2_divisions:4"
        result = run_alone(program, PYTORCH_CUDA_ALLOC_CONF=settings)
        self.assertEqual(result.stdout, "1\n0.25 10\n", result.stderr)
        result = run_alone(program, PYTORCH_NO_CUDA_MEMORY_CACHING="1")
        self.assertEqual(result.stdout, "1\n1.0 0\n", result.stderr)

    def test_another_backend_overrides_the_environment_with_a_warning(self):
        variables = {"SLUICE_TORCH": "1", "PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
        result = run_alone("print(torch.cuda.get_allocator_backend())", "torch", **variables)
        self.assertEqual(result.stdout, "cudaMallocAsync\n", result.stderr)
        self.assertIn("Sluice is off", result.stderr)

    def test_installing_after_a_query_of_the_card_works(self):
        result = run_alone("""
            torch.cuda.get_device_capability()
            sluice.torch.install()
            tensor = torch.ones(1, device="cuda")
            print(sluice.torch.stats().bytes_in_use, torch.accelerator.memory_allocated())
        """)
        self.assertEqual(result.stdout, "512 512\n", result.stderr)

    def test_tensors_pass_both_ways_without_pidfd_getfd(self):
        result = run_alone(f"""
            import ctypes, os, struct
            def filled(size, value):
                return torch.full((size,), value, dtype=torch.uint8, device="cuda")

            def forbid_pidfd_getfd():
                rules = struct.pack("HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, 438,
                                    6, 0, 0, 0x50001, 6, 0, 0, 0x7FFF0000)
                libc, code = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(rules)
                assert libc.prctl(38, 1, 0, 0, 0) == 0
                assert libc.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code)), 0, 0) == 0
                assert (libc.syscall(438, -1, 0, 0), ctypes.get_errno()) == (-1, 1)

            def work(inbox, outbox):
                for tensor in iter(inbox.get, None):
                    tensor += 1
                    del tensor
                torch.cuda.synchronize()
                outbox.put((torch.cuda.get_allocator_backend(), filled(3 << 20, 7)))
                inbox.get()

            if __name__ == "__main__":
                forbid_pidfd_getfd()
                sluice.torch.install(limit_bytes={LIMIT})
                holes = [filled(128 << 20, 0) for _ in range(14)][::2]
                tensors = [filled(768 << 20, 1), *(filled(100, 1) for _ in range(1500))]
                assert sluice.torch.stats().moved_bytes > 0
                with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
                    tensors += [filled(100, 1), filled(100, 1)]
                context = torch.multiprocessing.get_context("spawn")
                to_worker, from_worker = context.Queue(), context.Queue()
                worker = context.Process(target=work, args=(to_worker, from_worker), daemon=True)
                worker.start()
                for tensor in [*tensors, None]:
                    to_worker.put(tensor)
                backend, theirs = from_worker.get(timeout=100)
                print(backend, theirs.unique().tolist(), {{t.min().item() for t in tensors}},
                      holes[0].max().item(), len(os.listdir("/proc/self/fd")) < 200)
                del theirs
                to_worker.put(None)
                worker.join()
        """)
        self.assertEqual(result.stdout, "sluice [7] {2} 0 True\n", result.stderr)

    def test_a_tensor_comes_from_a_process_that_has_pytorchs_allocator(self):
        result = run_alone("""
            def work(tensor):
                sluice.torch.install()
                tensor[0](*tensor[1]).add_(1)
                torch.cuda.synchronize()

            if __name__ == "__main__":
                tensor = torch.ones(8, device="cuda")
                handle = torch.multiprocessing.reductions.reduce_tensor(tensor)
                context = torch.multiprocessing.get_context("spawn")
                worker = context.Process(target=work, args=[handle])
                worker.start()
                worker.join()
                print(tensor.max().item())
        """)
        self.assertEqual(result.stdout, "2.0\n", result.stderr)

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
