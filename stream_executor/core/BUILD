load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

# What implements the public headers. docs/internals.md is its map.
sluice_library(
    name = "core",
    srcs = glob(
        ["**/*.cc"],
        exclude = ["**/*_test.cc"],
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = ["*_fixture.h"],
    ),
    visibility = [
        "//common_runtime/allocator/paged:__pkg__",
        "//common_runtime/interop:__pkg__",
        "//stream_executor:__pkg__",
        "//stream_executor/library:__pkg__",
        "//stream_executor/library/memory:__pkg__",
    ],
    deps = [
        "//stream_executor:headers",
        "//stream_executor/base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/container:node_hash_map",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_test(
    name = "core_test",
    srcs = glob([
        "**/*_test.cc",
        "*_fixture.h",
    ]),
    deps = [
        ":core",
        "//common_runtime/allocator:bfc_allocator",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/host",
        "//stream_executor/host/blas",
        "//stream_executor/testing",
        "@abseil-cpp//absl/base",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)
