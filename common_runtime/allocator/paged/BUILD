load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

package(default_visibility = ["//common_runtime/allocator:__subpackages__"])

cc_library(
    name = "stock",
    srcs = ["stock.cc"],
    hdrs = ["stock.h"],
    deps = [
        "//common_runtime/allocator:address_range",
        "//common_runtime/allocator:busy_ranges",
        "//stream_executor:stream_point",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "region_backing",
    srcs = ["region_backing.cc"],
    hdrs = ["region_backing.h"],
    deps = [
        ":backing",
        ":chunk",
        ":stock",
        "//common_runtime/allocator:address_range",
        "//common_runtime/allocator:aligner",
        "//common_runtime/allocator:sub_allocator",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "refill",
    srcs = ["refill.cc"],
    hdrs = ["refill.h"],
    deps = [
        ":backing",
        ":bins",
        ":lane",
        ":lanes",
        ":sharing",
        ":stock",
        "//common_runtime/allocator:address_range",
        "//stream_executor:status_macros",
        "//stream_executor:stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "pool",
    srcs = ["pool.cc"],
    hdrs = ["pool.h"],
    deps = [
        ":backing",
        ":chunk",
        ":lane",
        ":lanes",
        ":refill",
        ":sharing",
        ":stock",
        "//common_runtime/allocator:address_range",
        "//common_runtime/allocator:aligner",
        "//common_runtime/allocator:busy_ranges",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:device",
        "//stream_executor/internal:diagnosis",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_library(
    name = "page_backing",
    srcs = ["page_backing.cc"],
    hdrs = ["page_backing.h"],
    deps = [
        ":address_space",
        ":backing",
        ":lane",
        ":stock",
        "//common_runtime/allocator:address_range",
        "//common_runtime/allocator:busy_ranges",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream_point",
        "//stream_executor:virtual_memory",
        "//stream_executor/internal:device",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "lanes",
    srcs = ["lanes.cc"],
    hdrs = ["lanes.h"],
    deps = [
        ":bins",
        ":chunk",
        ":lane",
        "//stream_executor:allocator",
        "//stream_executor:source_location",
        "//stream_executor:stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fast_path",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:owners",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/numeric:bits",
    ],
)

cc_library(
    name = "lane",
    srcs = ["lane.cc"],
    hdrs = ["lane.h"],
    deps = [
        ":chunk",
        ":chunk_index",
        ":heap",
        ":parked_chunks",
        ":stock",
        "//common_runtime/allocator:address_range",
        "//common_runtime/allocator:busy_ranges",
        "//stream_executor:allocator",
        "//stream_executor:observer",
        "//stream_executor:source_location",
        "//stream_executor:stream_point",
        "//stream_executor/internal:block",
        "//stream_executor/internal:block_table",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fast_path",
        "//stream_executor/internal:owners",
        "//stream_executor/internal:spin_lock",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:inlined_vector",
    ],
)

cc_library(
    name = "heap",
    srcs = ["heap.cc"],
    hdrs = ["heap.h"],
    deps = [
        ":bins",
        ":chunk",
        "//common_runtime/allocator:address_range",
        "//stream_executor/internal:slab",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/functional:function_ref",
    ],
)

cc_library(
    name = "chunk_index",
    srcs = ["chunk_index.cc"],
    hdrs = ["chunk_index.h"],
    deps = [
        ":chunk",
        "//stream_executor/internal:slab",
        "@abseil-cpp//absl/base:core_headers",
    ],
)

cc_library(
    name = "chunk",
    hdrs = ["chunk.h"],
    deps = ["//common_runtime/allocator:address_range"],
)

cc_library(
    name = "bins",
    srcs = ["bins.cc"],
    hdrs = ["bins.h"],
    deps = [
        ":chunk",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/numeric:bits",
    ],
)

cc_library(
    name = "backing",
    srcs = ["backing.cc"],
    hdrs = ["backing.h"],
    deps = [
        ":stock",
        "//common_runtime/allocator:address_range",
        "//stream_executor:device_description",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "address_space",
    srcs = ["address_space.cc"],
    hdrs = ["address_space.h"],
    deps = [
        ":stock",
        "//common_runtime/allocator:address_range",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_test(
    name = "heap_test",
    size = "small",
    srcs = ["heap_test.cc"],
    deps = [
        ":chunk",
        ":heap",
        "//common_runtime/allocator:address_range",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "address_space_test",
    size = "small",
    srcs = ["address_space_test.cc"],
    deps = [
        ":address_space",
        "//common_runtime/allocator:address_range",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "sharing",
    srcs = ["sharing.cc"],
    hdrs = ["sharing.h"],
    deps = [
        ":lane",
        ":lanes",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
    ],
)

cc_library(
    name = "parked_chunks",
    srcs = ["parked_chunks.cc"],
    hdrs = ["parked_chunks.h"],
    deps = [
        ":chunk",
        ":stock",
        "//common_runtime/allocator:busy_ranges",
        "//stream_executor:stream_point",
        "@abseil-cpp//absl/container:btree",
    ],
)
