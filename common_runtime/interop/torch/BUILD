load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//common_runtime/interop:c_shared_library.bzl", "c_shared_library")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")

# The native half of the Python package: see //python.
c_shared_library(
    name = "libsluice_torch.so",
    srcs = [
        "hooks.cc",
        "older_libstdcxx.cc",
    ],
    deps = [
        ":exceptions",
        ":tensor_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/interop:error",
        "//common_runtime/interop:per_device",
        "//common_runtime/runtime:error_reference",
        "//stream_executor:allocator",
        "//stream_executor:status_macros",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "exceptions",
    srcs = ["exceptions.cc"],
    hdrs = ["exceptions.h"],
    deps = [
        "//stream_executor:status_macros",
        "//stream_executor/internal:shared_library",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "recorder",
    srcs = ["recorder.cc"],
    hdrs = ["recorder.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//common_runtime/trace:trace_writer",
        "//stream_executor:status_macros",
        "//stream_executor/internal:mutex",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "tensor_allocator",
    srcs = ["tensor_allocator.cc"],
    hdrs = ["tensor_allocator.h"],
    deps = [
        ":recorder",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/interop:native_allocator",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//stream_executor/internal:mutex",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_test(
    name = "tensor_allocator_test",
    size = "small",
    srcs = ["tensor_allocator_test.cc"],
    tags = ["fake"],
    deps = [
        ":tensor_allocator",
        "//common_runtime/interop:native_stream_fixture",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
