load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "cuda_fatbin")

package(
    default_testonly = True,
    default_visibility = ["//:internal"],
)

cc_library(
    name = "platform_hook",
    hdrs = ["conformance.h"],
    deps = [
        "//stream_executor:platform",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "kernels",
    hdrs = ["kernels.h"],
    deps = [
        "//stream_executor:launch_config",
        "//stream_executor:portable_kernel",
    ],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = [
        "kernels.cu",
        "kernels.h",
    ],
    function = "sluice::conformance::KernelsFatbin",
    deps = ["//stream_executor:portable_kernel"],
)

cc_library(
    name = "conformance",
    srcs = [
        "blas_cases.cc",
        "blas_routine_cases.cc",
        "executor_cases.cc",
        "gemm_cases.cc",
        "graph_cases.cc",
        "kernel_cases.cc",
        "kernels.h",
        "memory_cases.cc",
        "pool_cases.cc",
        "stream_cases.cc",
        "virtual_memory_cases.cc",
    ],
    hdrs = ["conformance.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":blas_fixture",
        ":kernels_fatbin",
        ":test_matrix",
        "//stream_executor:allocator",
        "//stream_executor:backend",
        "//stream_executor:blas",
        "//stream_executor:device_memory",
        "//stream_executor:executor",
        "//stream_executor:graph",
        "//stream_executor:launch_config",
        "//stream_executor:matrix",
        "//stream_executor:memory_kind",
        "//stream_executor:module",
        "//stream_executor:platform",
        "//stream_executor:portable_kernel",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor:virtual_memory",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "conformance_tests",
    size = "medium",
    cases = ":conformance",
)

cc_library(
    name = "blas_fixture",
    srcs = ["blas_fixture.cc"],
    hdrs = ["blas_fixture.h"],
    deps = [
        ":test_matrix",
        "//stream_executor:blas",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:matrix",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "test_matrix",
    srcs = ["test_matrix.cc"],
    hdrs = ["test_matrix.h"],
    deps = [
        "//stream_executor:blas_options",
        "//stream_executor:buffer",
        "//stream_executor:data_type",
        "//stream_executor:executor",
        "//stream_executor:matrix",
        "//stream_executor:stream",
        "//stream_executor/internal/blas:elements",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)
