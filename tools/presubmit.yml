# What the Bazel Central Registry builds before it takes a release. tools/release copies it.
matrix:
  bazel: [8.x, 9.x]
  platform: [debian12, ubuntu2404]
tasks:
  verify_targets:
    name: Build the libraries that need no GPU
    bazel: ${{ bazel }}
    platform: ${{ platform }}
    build_flags:
      - --cxxopt=-std=c++17
      - --host_cxxopt=-std=c++17
    build_targets:
      - "@sluice//common_runtime/allocator:paged_allocator"
      - "@sluice//common_runtime/interop:dlpack"
      - "@sluice//common_runtime/runtime"
      - "@sluice//stream_executor"
