load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@sluice//third_party/cuda:defs.bzl", "cuda_fatbin")
load("@sluice//tools/deploy:defs.bzl", "binary_archive")

cc_binary(
    name = "layer",
    srcs = ["layer.cc"],
    deps = [
        ":kernels",
        ":kernels_fatbin",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@sluice//common_runtime/runtime",
        "@sluice//stream_executor",
    ],
)

binary_archive(
    name = "layer_archive",
    binary = ":layer",
)

cc_library(
    name = "kernels",
    hdrs = ["kernels.h"],
    deps = ["@sluice//stream_executor"],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = ["kernels.cu"],
    function = "consumer::KernelsFatbin",
    deps = [":kernels"],
)
