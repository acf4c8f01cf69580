"""Sluice, a GPU runtime. `sluice.torch` puts its paged allocator under PyTorch."""
