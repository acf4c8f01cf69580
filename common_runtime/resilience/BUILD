# Tests of the whole library under faults, forks, exits and load. Nothing here is part of the product.

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@sluice_cuda//:toolkit.bzl", "LIBRARY_DIR")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "cuda_fatbin", "gpu_test")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

package(
    default_testonly = True,
    default_visibility = ["//visibility:private"],
)

sluice_library(
    name = "test_worker",
    srcs = ["test_worker.cc"],
    hdrs = ["test_worker.h"],
    deps = [
        "//common_runtime/runtime",
        "//common_runtime/runtime:runtime_fixture",
        "//stream_executor",
        "//stream_executor/conformance:kernels",
        "//stream_executor/conformance:kernels_fatbin",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_library(
    name = "process_cases",
    srcs = ["process_test.cc"],
    deps = [
        ":test_worker",
        "//common_runtime/allocator:budget_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/runtime",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/testing",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "process_tests",
    size = "medium",
    cases = ":process_cases",
)

sluice_test(
    name = "resilience_test",
    size = "medium",
    srcs = [
        "fork_calls_test.cc",
        "health_test.cc",
        "soak_test.cc",
    ],
    tags = [
        "fake",
        "races",
    ],
    deps = [
        ":soak",
        ":soak_kernels",
        ":test_worker",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/sharing",
        "//stream_executor/checker",
        "//stream_executor/checker:no_findings",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:kernels",
        "//stream_executor/conformance:on_fake",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:test_fatbin",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:reset_context",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

gpu_test(
    name = "health_gpu_test",
    srcs = ["health_test.cc"],
    deps = [
        ":test_worker",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:on_gpu",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:test_fatbin",
        "//stream_executor/testing",
        "//stream_executor/testing:reset_context",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

sluice_test(
    name = "fault_sweep_test",
    size = "large",
    srcs = [
        "fault_scenarios.cc",
        "fault_scenarios.h",
        "fault_sweep_test.cc",
    ],
    tags = [
        "fake",
        "notsan",
    ],
    deps = [
        "//common_runtime/allocator:budget_allocator",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/interop:native_allocator",
        "//common_runtime/runtime",
        "//common_runtime/runtime:runtime_fixture",
        "//common_runtime/sharing",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/conformance:kernels",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda:test_fatbin",
        "//stream_executor/cuda/backend",
        "//stream_executor/cuda/blas:plugin",
        "//stream_executor/cuda/blas/routing",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:log_severity",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/log:globals",
        "@abseil-cpp//absl/log:initialize",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_library(
    name = "soak_kernels",
    hdrs = ["soak_kernels.h"],
    deps = [
        "//stream_executor",
    ],
)

cuda_fatbin(
    name = "soak_fatbin",
    srcs = ["soak_kernels.cu"],
    function = "sluice::test::SoakFatbin",
    deps = [":soak_kernels"],
)

sluice_library(
    name = "soak",
    srcs = ["soak.cc"],
    hdrs = ["soak.h"],
    deps = [
        ":soak_fatbin",
        ":soak_kernels",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_binary(
    name = "soak_benchmark",
    srcs = ["soak_benchmark.cc"],
    tags = ["benchmark"],
    deps = [
        ":soak",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/cuda",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

gpu_test(
    name = "cuda_runtime_gpu_test",
    srcs = ["cuda_runtime_gpu_test.cc"],
    local_defines = ["SLUICE_CUDA_LIBRARY_DIR='\"{}\"'".format(LIBRARY_DIR)],
    deps = [
        ":test_worker",
        "//stream_executor/cuda",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/cuda/blas",
        "//stream_executor/library",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

sluice_library(
    name = "test_plugin",
    srcs = ["test_plugin.cc"],
    hdrs = ["test_plugin.h"],
    deps = [
        "//common_runtime/runtime",
        "//stream_executor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_binary(
    name = "libfirst_plugin.so",
    srcs = ["test_plugin_first.cc"],
    linkshared = True,
    deps = [
        ":test_plugin",
    ],
)

cc_binary(
    name = "libsecond_plugin.so",
    srcs = ["test_plugin_second.cc"],
    linkshared = True,
    deps = [
        ":test_plugin",
        "//common_runtime/allocator:budget_allocator",
        "//stream_executor",
        "@abseil-cpp//absl/status",
    ],
)

cc_binary(
    name = "libclosable_plugin.so",
    srcs = ["test_plugin_closable.cc"],
    additional_linker_inputs = ["//common_runtime/interop:exports.lds"],
    linkopts = ["-Wl,--version-script=$(location //common_runtime/interop:exports.lds)"],
    linkshared = True,
    deps = [
        "//stream_executor",
        "//stream_executor/host",
        "@abseil-cpp//absl/status",
    ],
)

sluice_test(
    name = "two_copies_test",
    srcs = ["two_copies_test.cc"],
    data = [
        ":libclosable_plugin.so",
        ":libfirst_plugin.so",
        ":libsecond_plugin.so",
    ],
    linkopts = ["-ldl"],
    deps = [
        "//stream_executor/testing",
    ],
)
