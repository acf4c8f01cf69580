load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("@sluice_cuda//:toolkit.bzl", "LIBRARY_DIR")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "gpu_test")
load("//third_party/cuda:nvcc.bzl", "nvcc_compile")
load(":c_shared_library.bzl", "c_shared_library")

package(default_visibility = ["//:internal"])

exports_files(
    ["exports.lds"],
    visibility = ["//:internal"],
)

c_shared_library(
    name = "libsluice.so",
    visibility = ["//visibility:public"],
    deps = [":functions"],
)

# For C and C++ programs: the header, linked to the shared library.
cc_library(
    name = "interop",
    srcs = [":libsluice.so"],
    hdrs = [
        "sluice.h",
        "sluice_error.h",
    ],
    visibility = ["//visibility:public"],
)

# For code that the user's CUDA toolchain compiles, which brings CCCL and the CUDA runtime.
cc_library(
    name = "memory_resource",
    hdrs = [
        "memory_resource.h",
        "thrust_allocator.h",
    ],
    # CCCL hides cuda::mr behind this before 3.1.
    defines = ["LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"],
    visibility = ["//visibility:public"],
    deps = [":interop"],
)

# For an operator library's own shared object: the error functions alone. It needs no CUDA.
cc_library(
    name = "error",
    srcs = ["sluice_error.cc"],
    hdrs = ["sluice_error.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//common_runtime/runtime:error_reference",
        "//stream_executor/internal:per_thread",
        "@abseil-cpp//absl/status",
    ],
    alwayslink = True,
)

cc_library(
    name = "functions",
    srcs = [
        "sluice.cc",
        "sluice.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":error",
        ":native_allocator",
        ":per_device",
        "//common_runtime/runtime:error_reference",
        "//stream_executor:allocator",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

cc_library(
    name = "per_device",
    hdrs = ["per_device.h"],
    deps = [
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/cuda",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "native_allocator",
    srcs = ["native_allocator.cc"],
    hdrs = ["native_allocator.h"],
    deps = [
        ":capture",
        ":foreign_streams",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:allocator",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:cuda_stream",
        "//stream_executor/cuda:driver",
        "//stream_executor/internal:block",
        "//stream_executor/internal:device",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:owners",
        "//stream_executor/internal:spin_lock",
        "//stream_executor/internal:timeline",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "foreign_streams",
    srcs = ["foreign_streams.cc"],
    hdrs = ["foreign_streams.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor:stream",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:spin_lock",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
    ],
)

cc_library(
    name = "capture",
    srcs = ["capture.cc"],
    hdrs = ["capture.h"],
    deps = [
        "//stream_executor:status_macros",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda:insist",
        "//stream_executor/internal:caller",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "native_stream_fixture",
    testonly = True,
    hdrs = ["native_stream_fixture.h"],
    deps = [
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/memory",
        "@googletest//:gtest",
    ],
)

cc_test(
    name = "native_allocator_test",
    size = "small",
    srcs = ["native_allocator_test.cc"],
    tags = ["fake"],
    deps = [
        ":native_allocator",
        ":native_stream_fixture",
        "//stream_executor/internal:device",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "library_test",
    size = "small",
    srcs = [
        "c_caller.c",
        "library_test.cc",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":interop",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

# Whoever links this brings the functions of sluice.h.
cc_library(
    name = "per_thread_caller",
    testonly = True,
    srcs = ["per_thread_caller.c"],
    hdrs = [
        "per_thread_caller.h",
        "sluice.h",
        "sluice_error.h",
    ],
)

cc_test(
    name = "per_thread_caller_test",
    size = "small",
    srcs = ["per_thread_caller_test.cc"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":per_thread_caller",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

gpu_test(
    name = "interop_gpu_test",
    srcs = ["interop_gpu_test.cc"],
    deps = [
        ":interop",
        ":per_thread_caller",
        "//stream_executor:buffer",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:driver",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:on_gpu",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

# Building this checks the adapter against the installed toolkit's CCCL.
nvcc_compile(
    name = "memory_resource_cases",
    testonly = True,
    srcs = ["memory_resource_gpu_test.cu"],
    format = "o",
    deps = [
        ":memory_resource",
        "@googletest//:gtest",
    ],
)

gpu_test(
    name = "memory_resource_gpu_test",
    srcs = [":memory_resource_cases"],
    linkopts = [
        LIBRARY_DIR + "/libcudart_static.a",
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
    deps = [
        ":memory_resource",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "sluice_error_test",
    size = "small",
    srcs = ["sluice_error_test.cc"],
    deps = [
        ":error",
        "//common_runtime/runtime:error_reference",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
