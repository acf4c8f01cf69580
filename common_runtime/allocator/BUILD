load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//stream_executor/testing:defs.bzl", "backend_tests")

package(default_visibility = ["//:internal"])

cc_library(
    name = "bfc_allocator",
    srcs = ["bfc_allocator.cc"],
    hdrs = ["bfc_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":address_range",
        ":busy_ranges",
        ":chunk_map",
        ":sub_allocator",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_library(
    name = "sub_allocator",
    srcs = ["sub_allocator.cc"],
    hdrs = ["sub_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor/internal:device",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:reclaimer",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "address_range",
    hdrs = ["address_range.h"],
)

cc_library(
    name = "busy_ranges",
    srcs = ["busy_ranges.cc"],
    hdrs = ["busy_ranges.h"],
    deps = [
        ":address_range",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:btree",
    ],
)

cc_library(
    name = "chunk_map",
    srcs = ["chunk_map.cc"],
    hdrs = ["chunk_map.h"],
    deps = [
        ":address_range",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)

cc_test(
    name = "busy_ranges_test",
    size = "small",
    srcs = ["busy_ranges_test.cc"],
    deps = [
        ":busy_ranges",
        "//stream_executor/host",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "bfc_fixture",
    testonly = True,
    hdrs = ["bfc_fixture.h"],
    deps = [
        ":allocator_fixture",
        ":bfc_allocator",
        ":sub_allocator",
        "//stream_executor:memory_kind",
    ],
)

cc_library(
    name = "bfc_allocator_cases",
    testonly = True,
    srcs = [
        "bfc_allocator_cases.cc",
        "bfc_stream_cases.cc",
    ],
    deps = [
        ":bfc_allocator",
        ":bfc_fixture",
        "//stream_executor:blas",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "bfc_allocator_tests",
    cases = ":bfc_allocator_cases",
)

cc_library(
    name = "unified_allocator",
    srcs = ["unified_allocator.cc"],
    hdrs = ["unified_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":sub_allocator",
        "//common_runtime/allocator/paged:pool",
        "//common_runtime/allocator/paged:region_backing",
        "//stream_executor:allocator",
        "//stream_executor:device_description",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "pinned_allocator",
    srcs = ["pinned_allocator.cc"],
    hdrs = ["pinned_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":sub_allocator",
        "//common_runtime/allocator/paged:pool",
        "//common_runtime/allocator/paged:region_backing",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:physical_memory",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "paged_allocator",
    srcs = ["paged_allocator.cc"],
    hdrs = ["paged_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":sub_allocator",
        "//common_runtime/allocator/paged:backing",
        "//common_runtime/allocator/paged:page_backing",
        "//common_runtime/allocator/paged:pool",
        "//common_runtime/allocator/paged:region_backing",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:device",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "passthrough_allocator",
    srcs = ["passthrough_allocator.cc"],
    hdrs = ["passthrough_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":accounts",
        ":address_range",
        ":aligner",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/internal:diagnosis",
        "//stream_executor/internal:fork",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "nan_reset_allocator",
    srcs = ["nan_reset_allocator.cc"],
    hdrs = ["nan_reset_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":address_range",
        ":fill_block",
        ":free_queue",
        "//stream_executor:allocator",
        "//stream_executor:allocator_adaptor",
        "//stream_executor:backend",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:fork",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "guard_checker",
    srcs = ["guard_checker.cc"],
    hdrs = ["guard_checker.h"],
    deps = [
        ":address_range",
        ":busy_ranges",
        ":free_queue",
        "//stream_executor:backend",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:source_location",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "guard_allocator",
    srcs = ["guard_allocator.cc"],
    hdrs = ["guard_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":address_range",
        ":fill_block",
        ":guard_checker",
        "//stream_executor:allocator",
        "//stream_executor:allocator_adaptor",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "free_queue",
    srcs = ["free_queue.cc"],
    hdrs = ["free_queue.h"],
    deps = [
        "//stream_executor:backend",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:health",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "fill_block",
    hdrs = ["fill_block.h"],
    deps = [
        ":address_range",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "budget_allocator",
    srcs = ["budget_allocator.cc"],
    hdrs = ["budget_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":accounts",
        "//stream_executor:allocator",
        "//stream_executor:allocator_adaptor",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:fork",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "async_allocator",
    srcs = ["async_allocator.cc"],
    hdrs = ["async_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":accounts",
        ":address_range",
        ":aligner",
        ":busy_ranges",
        ":free_queue",
        "//stream_executor:allocator",
        "//stream_executor:backend",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "aligner",
    hdrs = ["aligner.h"],
    deps = [
        ":address_range",
        "//stream_executor:memory_kind",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
    ],
)

cc_library(
    name = "accounts",
    srcs = ["accounts.cc"],
    hdrs = ["accounts.h"],
    deps = [
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
    ],
)

cc_library(
    name = "allocator_fixture",
    testonly = True,
    hdrs = ["allocator_fixture.h"],
    deps = [
        "//stream_executor:allocator",
        "//stream_executor:buffer",
        "//stream_executor:out_of_memory",
        "//stream_executor:stream",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "family_cases",
    testonly = True,
    srcs = [
        "family_cases.cc",
        "family_fixture.h",
        "family_graph_cases.cc",
        "family_members.cc",
        "family_model_cases.cc",
    ],
    deps = [
        ":allocator_fixture",
        ":async_allocator",
        ":bfc_allocator",
        ":budget_allocator",
        ":guard_allocator",
        ":nan_reset_allocator",
        ":paged_allocator",
        ":passthrough_allocator",
        ":pinned_allocator",
        ":sub_allocator",
        ":unified_allocator",
        "//common_runtime/allocator/paged:pool",
        "//common_runtime/allocator/paged:region_backing",
        "//common_runtime/trace:recording_allocator",
        "//stream_executor:allocator",
        "//stream_executor:blas",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:graph",
        "//stream_executor:memory_kind",
        "//stream_executor:observer",
        "//stream_executor:out_of_memory",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:mutex",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "family_tests",
    size = "medium",
    cases = ":family_cases",
)

cc_library(
    name = "allocator_cases",
    testonly = True,
    srcs = [
        "debug_allocator_cases.cc",
        "out_of_memory_cases.cc",
        "paged_allocator_cases.cc",
        "pinned_allocator_cases.cc",
    ],
    deps = [
        ":allocator_fixture",
        ":budget_allocator",
        ":guard_allocator",
        ":nan_reset_allocator",
        ":paged_allocator",
        ":passthrough_allocator",
        ":pinned_allocator",
        ":unified_allocator",
        "//stream_executor:allocator",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:out_of_memory",
        "//stream_executor:stream",
        "//stream_executor/internal:block",
        "//stream_executor/internal:messages",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "allocator_tests",
    cases = ":allocator_cases",
)

cc_test(
    name = "driver_refusal_test",
    size = "small",
    srcs = ["driver_refusal_test.cc"],
    tags = ["fake"],
    deps = [
        ":async_allocator",
        ":paged_allocator",
        ":unified_allocator",
        "//stream_executor:executor",
        "//stream_executor:stream",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:log_capture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "paged_traces_test",
    size = "small",
    srcs = ["paged_traces_test.cc"],
    data = ["//common_runtime/trace:traces"],
    deps = [
        ":paged_allocator",
        "//common_runtime/trace:replay",
        "//common_runtime/trace:trace_reader",
        "//stream_executor/host",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
