load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

package(default_visibility = ["//visibility:private"])

sluice_library(
    name = "checker",
    hdrs = [
        "finding.h",
        "race_checker.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":implementation",  # keep
        "//stream_executor",
    ],
)

sluice_library(
    name = "implementation",
    srcs = [
        "analysis.cc",
        "blocks.cc",
        "captured_graph.cc",
        "history.cc",
        "memory_checker.cc",
        "ordering.cc",
        "race_checker.cc",
        "range_set.cc",
        "reports.cc",
    ],
    hdrs = [
        "analysis.h",
        "blocks.h",
        "captured_graph.h",
        "finding.h",
        "history.h",
        "memory_checker.h",
        "ordering.h",
        "race_checker.h",
        "range_set.h",
        "reports.h",
        "use.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_library(
    name = "no_findings",
    testonly = True,
    hdrs = ["no_findings.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":checker",
        "@googletest//:gtest",
    ],
)

sluice_library(
    name = "checker_cases",
    testonly = True,
    srcs = ["checker_test.cc"],
    deps = [
        ":checker",
        ":no_findings",
        "//common_runtime/allocator:bfc_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:kernels",
        "//stream_executor/conformance:kernels_fatbin",
        "//stream_executor/testing",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "checker_tests",
    cases = ":checker_cases",
)

sluice_test(
    name = "analysis_test",
    size = "medium",
    srcs = [
        "analysis_test.cc",
        "random_program_test.cc",
    ],
    deps = [
        ":checker",
        ":implementation",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/host",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
    ],
)

cc_binary(
    name = "checker_benchmark",
    testonly = True,
    srcs = ["checker_benchmark.cc"],
    data = ["//examples:digits"],
    tags = ["benchmark"],
    deps = [
        ":checker",
        "//common_runtime/allocator:paged_allocator",
        "//examples:run_command",
        "//stream_executor",
        "//stream_executor/builtins",
        "//stream_executor/testing",
        "//stream_executor/testing:targets",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
    ],
)
