load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//stream_executor/testing:defs.bzl", "backend_tests")

package(default_visibility = ["//visibility:private"])

cc_library(
    name = "checker",
    srcs = ["race_checker.cc"],
    hdrs = [
        "finding.h",
        "race_checker.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":analysis",
        ":finding",
        "//stream_executor:executor",
        "//stream_executor:observer",
        "//stream_executor:source_location",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "no_findings",
    testonly = True,
    hdrs = ["no_findings.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":checker",
        ":finding",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "analysis",
    srcs = ["analysis.cc"],
    hdrs = ["analysis.h"],
    deps = [
        ":captured_graph",
        ":memory_checker",
        ":ordering",
        ":reports",
        ":use",
        "//stream_executor:observer",
    ],
)

cc_library(
    name = "blocks",
    srcs = ["blocks.cc"],
    hdrs = ["blocks.h"],
    deps = [
        ":ordering",
        ":range_set",
        ":use",
        "//stream_executor:memory_kind",
        "//stream_executor:observer",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:inlined_vector",
    ],
)

cc_library(
    name = "captured_graph",
    srcs = ["captured_graph.cc"],
    hdrs = ["captured_graph.h"],
    deps = [
        ":memory_checker",
        ":ordering",
        ":use",
        "//stream_executor:observer",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
    ],
)

cc_library(
    name = "finding",
    hdrs = ["finding.h"],
    deps = [
        "//stream_executor:source_location",
    ],
)

cc_library(
    name = "history",
    srcs = ["history.cc"],
    hdrs = ["history.h"],
    deps = [
        ":ordering",
        ":use",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "memory_checker",
    srcs = ["memory_checker.cc"],
    hdrs = ["memory_checker.h"],
    deps = [
        ":blocks",
        ":history",
        ":ordering",
        ":reports",
        ":use",
        "//stream_executor:memory_kind",
        "//stream_executor:observer",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "ordering",
    srcs = ["ordering.cc"],
    hdrs = ["ordering.h"],
    deps = [
        "//stream_executor:observer",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
    ],
)

cc_library(
    name = "range_set",
    srcs = ["range_set.cc"],
    hdrs = ["range_set.h"],
    deps = [
        ":use",
    ],
)

cc_library(
    name = "reports",
    srcs = ["reports.cc"],
    hdrs = ["reports.h"],
    deps = [
        ":blocks",
        ":finding",
        ":ordering",
        ":use",
        "//stream_executor:observer",
        "//stream_executor:source_location",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "use",
    hdrs = ["use.h"],
    deps = [
        ":ordering",
        "//stream_executor:observer",
        "//stream_executor:source_location",
    ],
)

cc_library(
    name = "checker_cases",
    testonly = True,
    srcs = ["checker_cases.cc"],
    deps = [
        ":checker",
        ":no_findings",
        "//common_runtime/allocator:bfc_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:blas",
        "//stream_executor:graph",
        "//stream_executor:observer",
        "//stream_executor/conformance:kernels",
        "//stream_executor/conformance:kernels_fatbin",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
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

cc_test(
    name = "analysis_test",
    size = "medium",
    srcs = ["analysis_test.cc"],
    deps = [
        ":analysis",
        "//stream_executor:observer",
        "//stream_executor/testing:heap_bytes",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "random_program_test",
    size = "medium",
    srcs = ["random_program_test.cc"],
    deps = [
        ":checker",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:graph",
        "//stream_executor/host",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "churn",
    testonly = True,
    srcs = ["churn.cc"],
    hdrs = ["churn.h"],
    deps = [
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:graph",
        "//stream_executor:status_macros",
        "//stream_executor/testing:heap_bytes",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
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
        ":churn",
        "//examples:run_command",
        "//stream_executor:platform_manager",
        "//stream_executor:status_macros",
        "//stream_executor/builtins",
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
