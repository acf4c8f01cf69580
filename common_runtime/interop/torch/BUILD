load("//common_runtime/interop:c_shared_library.bzl", "c_shared_library")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

# The native half of the Python package: see //python.
c_shared_library(
    name = "libsluice_torch.so",
    srcs = [
        "hooks.cc",
        "older_libstdcxx.cc",
    ],
    deps = [
        ":tensor_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/interop:error",
        "//common_runtime/interop:native_allocator",
        "//common_runtime/runtime:error_reference",
        "//stream_executor",
        "//stream_executor/base",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "tensor_allocator",
    srcs = [
        "exceptions.cc",
        "tensor_allocator.cc",
    ],
    hdrs = [
        "exceptions.h",
        "tensor_allocator.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/interop:native_allocator",
        "//common_runtime/trace",
        "//common_runtime/trace:trace_recorder",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sluice_test(
    name = "tensor_allocator_test",
    srcs = ["tensor_allocator_test.cc"],
    tags = ["fake"],
    deps = [
        ":tensor_allocator",
        "//common_runtime/interop:native_stream_fixture",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
    ],
)
