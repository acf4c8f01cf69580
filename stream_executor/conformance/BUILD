load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "cuda_fatbin")
load("//tools:cc_rules.bzl", "sluice_library")

package(
    default_testonly = True,
    default_visibility = ["//:internal"],
)

sluice_library(
    name = "platform_hook",
    hdrs = ["conformance.h"],
    deps = [
        "//stream_executor",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "kernels",
    hdrs = ["kernels.h"],
    deps = [
        "//stream_executor",
    ],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = ["kernels.cu"],
    function = "sluice::conformance::KernelsFatbin",
    deps = [":kernels"],
)

sluice_library(
    name = "conformance",
    srcs = [
        "blas_routine_test.cc",
        "blas_test.cc",
        "bulk_copy_test.cc",
        "executor_test.cc",
        "gemm_test.cc",
        "graph_test.cc",
        "host_transfer_test.cc",
        "kernel_test.cc",
        "memory_test.cc",
        "pool_test.cc",
        "small_float_test.cc",
        "stream_test.cc",
        "virtual_memory_test.cc",
    ],
    hdrs = ["conformance.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":blas_fixture",
        ":kernels",
        ":kernels_fatbin",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/testing",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base",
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

# It holds no test case, so cuBLAS's own tests can use it too.
sluice_library(
    name = "blas_fixture",
    srcs = [
        "blas_fixture.cc",
        "test_matrix.cc",
    ],
    hdrs = [
        "blas_fixture.h",
        "test_matrix.h",
    ],
    deps = [
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/library/blas:elements",
        "//stream_executor/testing",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)

sluice_library(
    name = "device_fixture",
    srcs = ["device_fixture.cc"],
    hdrs = ["device_fixture.h"],
    deps = [
        "//stream_executor",
        "//stream_executor/checker",
        "//stream_executor/checker:no_findings",
        "//stream_executor/conformance:platform_hook",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)

sluice_library(
    name = "on_fake",
    srcs = ["on_fake.cc"],
    deps = [
        ":device_fixture",
        "//stream_executor",
        "//stream_executor/conformance:kernels",
        "//stream_executor/conformance:platform_hook",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

sluice_library(
    name = "on_gpu",
    srcs = ["on_gpu.cc"],
    deps = [
        ":device_fixture",
        "//stream_executor",
        "//stream_executor/builtins",
        "//stream_executor/conformance:platform_hook",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

sluice_library(
    name = "on_host",
    srcs = ["on_host.cc"],
    deps = [
        ":device_fixture",
        "//stream_executor",
        "//stream_executor/conformance:platform_hook",
        "//stream_executor/host",
        "//stream_executor/host/blas",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)
