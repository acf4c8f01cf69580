load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

package(default_visibility = ["//:internal"])

cc_library(
    name = "block_table",
    srcs = ["block_table.cc"],
    hdrs = ["block_table.h"],
    deps = [
        ":block",
        ":mutex",
        ":slab",
        ":timeline",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/numeric:bits",
    ],
)

cc_library(
    name = "caches",
    srcs = ["caches.cc"],
    hdrs = ["caches.h"],
    deps = [
        ":mutex",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
    ],
)

cc_library(
    name = "device",
    srcs = [
        "device.cc",
        "regions.cc",
    ],
    hdrs = [
        "device.h",
        "regions.h",
    ],
    deps = [
        ":block",
        ":block_table",
        ":caches",
        ":caller",
        ":deadline",
        ":health",
        ":messages",
        ":mutex",
        ":observer_list",
        ":reclaimer",
        ":timeline_pool",
        "//stream_executor:backend",
        "//stream_executor:device_description",
        "//stream_executor:memory_kind",
        "//stream_executor:observer",
        "//stream_executor:source_location",
        "//stream_executor:status_macros",
        "//stream_executor:stream_point",
        "//stream_executor/internal/collectives:stream_errors",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "caller",
    srcs = ["caller.cc"],
    hdrs = ["caller.h"],
    deps = [
        ":fork",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "messages",
    srcs = ["messages.cc"],
    hdrs = ["messages.h"],
    deps = [
        ":health",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "mutex",
    hdrs = ["mutex.h"],
    linkopts = ["-pthread"],
    deps = ["@abseil-cpp//absl/base:core_headers"],
)

cc_library(
    name = "observer_list",
    srcs = ["observer_list.cc"],
    hdrs = ["observer_list.h"],
    deps = [
        ":mutex",
        "//stream_executor:observer",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
    ],
)

cc_library(
    name = "reclaimer",
    srcs = ["reclaimer.cc"],
    hdrs = ["reclaimer.h"],
    deps = [
        ":caller",
        ":mutex",
        ":timeline",
        ":timeline_pool",
        "//stream_executor:memory_kind",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)

cc_library(
    name = "unique_id",
    hdrs = ["unique_id.h"],
)

cc_library(
    name = "shared_library",
    srcs = ["shared_library.cc"],
    hdrs = ["shared_library.h"],
    linkopts = ["-ldl"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "timeline",
    srcs = ["timeline.cc"],
    hdrs = ["timeline.h"],
    deps = [
        ":deadline",
        ":mutex",
        ":poll",
        "//stream_executor:backend",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "timeline_pool",
    srcs = ["timeline_pool.cc"],
    hdrs = ["timeline_pool.h"],
    deps = [
        ":mutex",
        ":timeline",
        "//stream_executor:backend",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "spin_lock",
    srcs = ["spin_lock.cc"],
    hdrs = ["spin_lock.h"],
    deps = ["@abseil-cpp//absl/base:core_headers"],
)

cc_library(
    name = "slab",
    hdrs = ["slab.h"],
)

cc_library(
    name = "owners",
    srcs = ["owners.cc"],
    hdrs = ["owners.h"],
    deps = [
        ":utf8",
        "//stream_executor:out_of_memory",
        "//stream_executor:source_location",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:node_hash_set",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "ledger",
    srcs = ["ledger.cc"],
    hdrs = ["ledger.h"],
    deps = [
        ":mutex",
        ":owners",
        "//stream_executor:source_location",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "fast_path",
    hdrs = ["fast_path.h"],
    deps = [
        ":block",
        ":owners",
        "//stream_executor:allocate_options",
        "//stream_executor:source_location",
    ],
)

cc_library(
    name = "diagnosis",
    srcs = ["diagnosis.cc"],
    hdrs = ["diagnosis.h"],
    deps = [
        ":messages",
        "//stream_executor:memory_kind",
        "//stream_executor:out_of_memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "block",
    hdrs = ["block.h"],
    deps = ["//stream_executor:stream_point"],
)

cc_library(
    name = "physical_memory",
    srcs = ["physical_memory.cc"],
    hdrs = ["physical_memory.h"],
)

cc_test(
    name = "physical_memory_test",
    size = "small",
    srcs = ["physical_memory_test.cc"],
    deps = [
        ":physical_memory",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "quote",
    hdrs = ["quote.h"],
    deps = [
        ":utf8",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "utf8",
    hdrs = ["utf8.h"],
    deps = ["@abseil-cpp//absl/strings:string_view"],
)

cc_library(
    name = "per_thread",
    srcs = ["per_thread.cc"],
    hdrs = ["per_thread.h"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
)

cc_library(
    name = "block_hold",
    srcs = ["block_hold.cc"],
    hdrs = ["block_hold.h"],
    deps = [
        ":block",
        "//stream_executor:stream_point",
    ],
)

cc_library(
    name = "capture",
    srcs = ["capture.cc"],
    hdrs = ["capture.h"],
    deps = [
        ":block_hold",
        ":caller",
        ":capture_memory",
        ":device",
        ":graph_contents",
        ":timeline",
        ":unique_id",
        "//stream_executor:backend",
        "//stream_executor:buffer",
        "//stream_executor:device_memory",
        "//stream_executor:observer",
        "//stream_executor:status_macros",
        "//stream_executor/internal/collectives:stream_errors",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "capture_memory",
    srcs = ["capture_memory.cc"],
    hdrs = ["capture_memory.h"],
    deps = [
        ":block",
        ":device",
        ":graph_contents",
        ":timeline",
        "//stream_executor:buffer",
        "//stream_executor:device_memory",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "graph_contents",
    hdrs = ["graph_contents.h"],
    deps = [
        ":block",
        "//stream_executor:observer",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:any_invocable",
    ],
)

cc_library(
    name = "deadline",
    hdrs = ["deadline.h"],
    deps = ["@abseil-cpp//absl/time"],
)

cc_library(
    name = "fork",
    srcs = ["fork.cc"],
    hdrs = ["fork.h"],
    deps = [
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "health",
    srcs = ["health.cc"],
    hdrs = ["health.h"],
    deps = [
        ":caller",
        ":mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "poll",
    srcs = ["poll.cc"],
    hdrs = ["poll.h"],
    deps = [
        ":deadline",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)
