load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

sluice_library(
    name = "paged_allocator",
    hdrs = ["paged_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//common_runtime/allocator/paged",  # keep
        "//stream_executor",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "memory_pool",
    hdrs = [
        "growable_buffer.h",
        "memory_pool.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":paged_allocator",
        "//common_runtime/allocator/paged",  # keep
        "//stream_executor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_library(
    name = "pinned_allocator",
    hdrs = ["pinned_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":sub_allocator",
        "//common_runtime/allocator/paged",  # keep
        "//stream_executor",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "unified_allocator",
    hdrs = ["unified_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//common_runtime/allocator/paged",  # keep
        "//stream_executor",
        "@abseil-cpp//absl/status:statusor",
    ],
)

# The same four headers, for the package that implements them.
sluice_library(
    name = "pool_headers",
    hdrs = [
        "growable_buffer.h",
        "memory_pool.h",
        "paged_allocator.h",
        "pinned_allocator.h",
        "unified_allocator.h",
    ],
    visibility = ["//common_runtime/allocator/paged:__pkg__"],
    deps = [
        ":sub_allocator",
        "//stream_executor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_library(
    name = "bfc_allocator",
    srcs = [
        "bfc/bfc_allocator.cc",
        "bfc/busy_ranges.cc",
        "bfc/chunk_map.cc",
    ],
    hdrs = [
        "bfc/busy_ranges.h",
        "bfc/chunk_map.h",
        "bfc_allocator.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":sub_allocator",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sluice_library(
    name = "guard_allocator",
    srcs = [
        "debug/guard_allocator.cc",
        "debug/guard_checker.cc",
        "debug/guard_checker.h",
    ],
    hdrs = ["guard_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":support",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_library(
    name = "nan_reset_allocator",
    srcs = ["debug/nan_reset_allocator.cc"],
    hdrs = ["nan_reset_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":support",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "async_allocator",
    srcs = ["async_allocator.cc"],
    hdrs = ["async_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":support",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "budget_allocator",
    srcs = ["budget_allocator.cc"],
    hdrs = ["budget_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":support",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sluice_library(
    name = "passthrough_allocator",
    srcs = ["passthrough_allocator.cc"],
    hdrs = ["passthrough_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":support",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "sub_allocator",
    srcs = ["sub_allocator.cc"],
    hdrs = ["sub_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

# Small parts that several allocators share.
sluice_library(
    name = "support",
    srcs = ["support/accounts.cc"],
    hdrs = [
        "support/accounts.h",
        "support/aligner.h",
        "support/fill_block.h",
    ],
    visibility = ["//:internal"],
    deps = [
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "allocator_fixture",
    testonly = True,
    hdrs = ["allocator_fixture.h"],
    visibility = ["//:internal"],
    deps = [
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
    ],
)

sluice_library(
    name = "allocator_cases",
    testonly = True,
    srcs = [
        "debug/debug_allocator_test.cc",
        "growable_buffer_test.cc",
        "memory_pool_test.cc",
        "monitoring_test.cc",
        "out_of_memory_test.cc",
        "paged_allocator_test.cc",
        "paged_graph_test.cc",
        "pinned_allocator_test.cc",
        "sleep_test.cc",
    ],
    deps = [
        ":allocator_fixture",
        ":budget_allocator",
        ":guard_allocator",
        ":memory_pool",
        ":nan_reset_allocator",
        ":paged_allocator",
        ":passthrough_allocator",
        ":pinned_allocator",
        ":unified_allocator",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/testing",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

# One program for each back end, since each carries all of Sluice into the GPU bundle.
sluice_library(
    name = "all_cases",
    testonly = True,
    deps = [
        ":allocator_cases",
        ":bfc_allocator_cases",
        ":every_allocator_cases",
    ],
)

backend_tests(
    name = "allocator_tests",
    size = "medium",
    cases = ":all_cases",
)

sluice_library(
    name = "bfc_allocator_cases",
    testonly = True,
    srcs = [
        "bfc/bfc_allocator_test.cc",
        "bfc/bfc_fixture.h",
        "bfc/bfc_stream_test.cc",
        "bfc/busy_ranges_test.cc",
    ],
    deps = [
        ":allocator_fixture",
        ":bfc_allocator",
        ":sub_allocator",
        "//stream_executor",
        "//stream_executor/host",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

# The contract of Allocator, for each allocator and stack of adaptors.
sluice_library(
    name = "every_allocator_cases",
    testonly = True,
    srcs = [
        "every_allocator_fixture.cc",
        "every_allocator_fixture.h",
        "every_allocator_graph_test.cc",
        "every_allocator_model_test.cc",
        "every_allocator_test.cc",
    ],
    deps = [
        ":allocator_fixture",
        ":async_allocator",
        ":bfc_allocator",
        ":budget_allocator",
        ":guard_allocator",
        ":memory_pool",
        ":nan_reset_allocator",
        ":paged_allocator",
        ":passthrough_allocator",
        ":pinned_allocator",
        ":sub_allocator",
        ":unified_allocator",
        "//common_runtime/allocator/paged",
        "//common_runtime/trace:recording_allocator",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/testing",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

sluice_test(
    name = "driver_refusal_test",
    srcs = ["driver_refusal_test.cc"],
    tags = ["fake"],
    deps = [
        ":async_allocator",
        ":paged_allocator",
        ":unified_allocator",
        "//stream_executor",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_binary(
    name = "scaling_benchmark",
    srcs = ["scaling_benchmark.cc"],
    deps = [
        ":memory_pool",
        "//stream_executor",
        "//stream_executor/host",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
