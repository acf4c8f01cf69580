load("//common_runtime/interop:c_shared_library.bzl", "c_shared_library")

# The engine, for the Python package. Bazel does not build layer/: see python/sluice/_layer.py.
c_shared_library(
    name = "libsluice_torch.so",
    srcs = [
        "engine_library.cc",
        "older_libstdcxx.cc",
    ],
    deps = [
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/interop:error",
        "//common_runtime/interop:tensors",
        "//common_runtime/runtime:error_reference",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

c_shared_library(
    name = "libsluice_torch_fake.so",
    testonly = True,
    srcs = ["fake_engine_library.cc"],
    deps = [
        "//common_runtime/interop:tensors",
        "//stream_executor",
        "//stream_executor/cuda/fake",
        "@abseil-cpp//absl/base:no_destructor",
    ],
)
