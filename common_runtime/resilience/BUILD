# Tests of how the whole library behaves under failure. Nothing here is for users.

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("@sluice_cuda//:toolkit.bzl", "LIBRARY_DIR")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin", "gpu_test")

package(
    default_testonly = True,
    default_visibility = ["//visibility:private"],
)

cc_library(
    name = "worker",
    srcs = ["worker.cc"],
    hdrs = ["worker.h"],
    deps = [
        "//common_runtime/runtime",
        "//common_runtime/runtime:runtime_fixture",
        "//stream_executor:allocator",
        "//stream_executor:blas",
        "//stream_executor:buffer",
        "//stream_executor:event",
        "//stream_executor:graph",
        "//stream_executor:kernel",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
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

cc_library(
    name = "process_cases",
    srcs = ["process_cases.cc"],
    deps = [
        ":worker",
        "//common_runtime/allocator:budget_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/runtime",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:own_process",
        "//stream_executor/testing:status_matchers",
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

cc_test(
    name = "fork_calls_test",
    size = "small",
    srcs = ["fork_calls_test.cc"],
    tags = ["fake"],
    deps = [
        ":worker",
        "//stream_executor/conformance:kernels",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "health_cases",
    srcs = ["health_cases.cc"],
    deps = [
        ":worker",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:test_fatbin",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:own_process",
        "//stream_executor/testing:reset_context",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

cc_test(
    name = "health_fake_test",
    size = "small",
    tags = ["fake"],
    deps = [
        ":health_cases",
        "//stream_executor/testing:on_fake",
        "@googletest//:gtest_main",
    ],
)

gpu_test(
    name = "health_gpu_test",
    deps = [
        ":health_cases",
        "//stream_executor/testing:on_gpu",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "fault_scenarios",
    srcs = ["fault_scenarios.cc"],
    hdrs = ["fault_scenarios.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//common_runtime/allocator:budget_allocator",
        "//common_runtime/interop:native_allocator",
        "//common_runtime/runtime",
        "//common_runtime/runtime:runtime_fixture",
        "//stream_executor:allocator",
        "//stream_executor:blas",
        "//stream_executor:graph",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/conformance:kernels",
        "//stream_executor/cuda:test_fatbin",
        "//stream_executor/cuda/fake",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_test(
    name = "fault_sweep_test",
    size = "large",
    srcs = ["fault_sweep_test.cc"],
    tags = [
        "fake",
        "notsan",
    ],
    deps = [
        ":fault_scenarios",
        "//common_runtime/runtime:runtime_fixture",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:log_severity",
        "@abseil-cpp//absl/log:globals",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "soak_kernels",
    hdrs = ["soak_kernels.h"],
    deps = [
        "//stream_executor:portable_kernel",
    ],
)

cuda_fatbin(
    name = "soak_fatbin",
    srcs = ["soak_kernels.cu"],
    function = "sluice::test::SoakFatbin",
    deps = [":soak_kernels"],
)

cc_library(
    name = "soak",
    srcs = ["soak.cc"],
    hdrs = ["soak.h"],
    deps = [
        ":soak_fatbin",
        ":soak_kernels",
        "//stream_executor:allocator",
        "//stream_executor:device_description",
        "//stream_executor:graph",
        "//stream_executor:kernel",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:messages",
        "//stream_executor/testing:heap_bytes",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_test(
    name = "soak_test",
    size = "medium",
    srcs = ["soak_test.cc"],
    tags = ["fake"],
    deps = [
        ":soak",
        ":soak_kernels",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor/checker",
        "//stream_executor/checker:no_findings",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_binary(
    name = "soak_benchmark",
    srcs = ["soak_benchmark.cc"],
    tags = ["benchmark"],
    deps = [
        ":soak",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:status_macros",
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
        ":worker",
        "//stream_executor/cuda",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/cuda/blas",
        "//stream_executor/internal:shared_library",
        "//stream_executor/testing:own_process",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "plugin",
    srcs = ["plugin.cc"],
    hdrs = ["plugin.h"],
    deps = [
        "//common_runtime/runtime",
        "//stream_executor:allocator",
        "//stream_executor:blas",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_binary(
    name = "libfirst_plugin.so",
    srcs = ["first_plugin.cc"],
    linkshared = True,
    deps = [
        ":plugin",
    ],
)

cc_binary(
    name = "libsecond_plugin.so",
    srcs = ["second_plugin.cc"],
    linkshared = True,
    deps = [
        ":plugin",
        "//common_runtime/allocator:budget_allocator",
        "//stream_executor:graph",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
    ],
)

cc_binary(
    name = "libclosable_plugin.so",
    srcs = ["closable_plugin.cc"],
    additional_linker_inputs = ["//common_runtime/interop:exports.lds"],
    linkopts = ["-Wl,--version-script=$(location //common_runtime/interop:exports.lds)"],
    linkshared = True,
    deps = [
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:platform_manager",
        "//stream_executor:stream",
        "//stream_executor/host",
        "@abseil-cpp//absl/status",
    ],
)

cc_test(
    name = "two_copies_test",
    size = "small",
    srcs = ["two_copies_test.cc"],
    data = [
        ":libclosable_plugin.so",
        ":libfirst_plugin.so",
        ":libsecond_plugin.so",
    ],
    linkopts = ["-ldl"],
    deps = [
        "//stream_executor/testing:own_process",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
