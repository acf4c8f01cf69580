load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")
load("//tools:cc_rules.bzl", "sluice_library")

package(default_testonly = True)

cc_binary(
    name = "gemm_benchmark",
    srcs = ["gemm_benchmark.cc"],
    tags = ["benchmark"],
    deps = [
        ":rig",
        "//stream_executor",
        "//stream_executor/builtins",
        "//stream_executor/cuda/blas/routing",
        "//stream_executor/testing:targets",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sluice_library(
    name = "rig",
    srcs = [
        "problems.cc",
        "rig.cc",
    ],
    hdrs = [
        "problems.h",
        "rig.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda/blas:plugin",
        "//stream_executor/cuda/blas/routing",
        "//stream_executor/library/blas:elements",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)
