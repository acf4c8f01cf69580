load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

sluice_library(
    name = "paged",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//common_runtime/allocator:__pkg__",
        "//common_runtime/interop:__pkg__",
        "//common_runtime/sharing:__pkg__",
    ],
    deps = [
        "//common_runtime/allocator:pool_headers",
        "//common_runtime/allocator:sub_allocator",
        "//common_runtime/allocator:support",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/core",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_test(
    name = "paged_test",
    srcs = glob(["*_test.cc"]),
    data = ["//common_runtime/trace:traces"],
    deps = [
        ":paged",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/trace",
        "//stream_executor/base",
        "//stream_executor/host",
        "//stream_executor/testing",
        "@abseil-cpp//absl/strings",
    ],
)
