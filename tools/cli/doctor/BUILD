load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

cc_library(
    name = "cuda_libraries",
    srcs = select({
        "//third_party/cuda:enabled": ["with_cuda.cc"],
        "//conditions:default": ["without_cuda.cc"],
    }),
    hdrs = ["cuda_libraries.h"],
    deps = [":library"] + select({
        "//third_party/cuda:enabled": [
            "//stream_executor/cuda/blas:cublas_library",
            "//stream_executor/cuda/collectives:nccl_library",
            "//third_party/cuda:headers",
            "@abseil-cpp//absl/status:statusor",
            "@abseil-cpp//absl/strings",
            "@abseil-cpp//absl/strings:str_format",
        ],
        "//conditions:default": [],
    }),
)

cc_library(
    name = "library",
    hdrs = ["library.h"],
    deps = [
        "//stream_executor/cuda:installation",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "checkup",
    srcs = ["checkup.cc"],
    hdrs = ["checkup.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":library",
        ":machine",
        "//common_runtime/runtime",
        "//common_runtime/runtime:runtime_options",
        "//stream_executor:blas",
        "//stream_executor:device_description",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/cuda:driver_problem",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "//tools/cli:progress",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "machine",
    srcs = ["machine.cc"],
    hdrs = ["machine.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":cuda_libraries",
        ":library",
        "//stream_executor:platform",
        "//stream_executor:platform_manager",
        "//stream_executor:status_macros",
        "//stream_executor/builtins",
        "//stream_executor/cuda:installation",
        "//stream_executor/host",
        "//stream_executor/host/blas:openblas_library",
        "//stream_executor/internal:shared_library",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "output",
    srcs = ["output.cc"],
    hdrs = ["output.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":checkup",
        ":library",
        ":machine",
        "//stream_executor:device_description",
        "//stream_executor/cuda:installation",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "//tools/cli:json",
        "//tools/cli:table",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_test(
    name = "checkup_test",
    size = "small",
    srcs = ["checkup_test.cc"],
    tags = ["fake"],
    deps = [
        ":checkup",
        ":library",
        ":machine",
        ":output",
        "//common_runtime/runtime:runtime_options",
        "//stream_executor/cuda/fake",
        "//stream_executor/host",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "//tools/cli:progress",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
