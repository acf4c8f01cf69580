load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

package(default_visibility = ["//:internal"])

cc_library(
    name = "host",
    srcs = ["host_platform.cc"],
    hdrs = ["host_platform.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":host_executor",
        ":launch_limits",
        "//stream_executor:backend",
        "//stream_executor:blas_backend",
        "//stream_executor:collectives_backend",
        "//stream_executor:device_description",
        "//stream_executor:platform",
        "//stream_executor/internal:physical_memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "event_record",
    hdrs = ["event_record.h"],
    deps = [":work_queue"],
)

cc_library(
    name = "host_executor",
    srcs = ["host_executor.cc"],
    hdrs = ["host_executor.h"],
    deps = [
        ":host_memory",
        ":host_memory_pool",
        ":host_stream",
        ":host_virtual_memory",
        ":memory_budget",
        ":work_queue",
        "//stream_executor:backend",
        "//stream_executor:device_description",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream_options",
        "//stream_executor:virtual_memory",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "host_memory",
    srcs = ["host_memory.cc"],
    hdrs = ["host_memory.h"],
    deps = [
        ":mapping_quota",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "host_memory_pool",
    srcs = ["host_memory_pool.cc"],
    hdrs = ["host_memory_pool.h"],
    deps = [
        ":host_memory",
        ":memory_budget",
        "//stream_executor:backend",
        "//stream_executor:status_macros",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "host_stream",
    srcs = ["host_stream.cc"],
    hdrs = ["host_stream.h"],
    deps = [
        ":event_record",
        ":host_graph",
        ":host_memory",
        ":launch_limits",
        ":work_queue",
        "//stream_executor:backend",
        "//stream_executor:host_function",
        "//stream_executor:launch_config",
        "//stream_executor:memory_kind",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "host_virtual_memory",
    srcs = ["host_virtual_memory.cc"],
    hdrs = ["host_virtual_memory.h"],
    deps = [
        ":mapping_quota",
        ":memory_budget",
        "//stream_executor:status_macros",
        "//stream_executor:virtual_memory",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:unique_id",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "launch_limits",
    hdrs = ["launch_limits.h"],
    deps = ["//stream_executor:launch_config"],
)

cc_library(
    name = "mapping_quota",
    srcs = ["mapping_quota.cc"],
    hdrs = ["mapping_quota.h"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "memory_budget",
    hdrs = ["memory_budget.h"],
    deps = [
        "//stream_executor:device_description",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "work_queue",
    srcs = ["work_queue.cc"],
    hdrs = ["work_queue.h"],
    linkopts = ["-pthread"],
    deps = [
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:utf8",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_test(
    name = "host_platform_test",
    size = "small",
    srcs = ["host_platform_test.cc"],
    deps = [
        ":host",
        "//stream_executor:blas",
        "//stream_executor/host/blas",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:heap_bytes",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "host_virtual_memory_test",
    size = "small",
    srcs = ["host_virtual_memory_test.cc"],
    deps = [
        ":host_memory",
        ":host_virtual_memory",
        ":mapping_quota",
        ":memory_budget",
        "//stream_executor:virtual_memory",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "host_graph",
    srcs = ["host_graph.cc"],
    hdrs = ["host_graph.h"],
    deps = [
        ":work_queue",
        "//stream_executor:backend",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/status",
    ],
)
