load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

cc_library(
    name = "collectives",
    srcs = ["host_collectives.cc"],
    hdrs = ["host_collectives.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":group",
        "//stream_executor:collectives_backend",
        "//stream_executor:collectives_options",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/host",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:unique_id",
        "//stream_executor/internal/collectives:outcomes",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "compute",
    srcs = ["compute.cc"],
    hdrs = ["compute.h"],
    deps = [
        "//stream_executor:collectives_backend",
        "//stream_executor:collectives_options",
        "//stream_executor:float16",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [
        "//stream_executor:collectives_backend",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "group",
    srcs = ["group.cc"],
    hdrs = ["group.h"],
    visibility = ["//:internal"],
    deps = [
        ":compute",
        ":describe",
        "//stream_executor:collectives_backend",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal/collectives:first_failure",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

cc_test(
    name = "host_collectives_test",
    size = "small",
    srcs = ["host_collectives_test.cc"],
    deps = [
        ":collectives",
        "//stream_executor:collectives",
        "//stream_executor:collectives_options",
        "//stream_executor:platform",
        "//stream_executor/host",
        "//stream_executor/testing:collective_values",
        "//stream_executor/testing:collectives_fixture",
        "//stream_executor/testing:every_wait",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
