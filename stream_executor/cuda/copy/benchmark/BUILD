load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")
load("//tools:cc_rules.bzl", "sluice_library")

package(default_testonly = True)

cc_binary(
    name = "copy_benchmark",
    srcs = ["copy_benchmark.cc"],
    tags = ["benchmark"],
    deps = [
        ":rig",
        "//stream_executor",
        "//stream_executor/builtins",
        "//stream_executor/cuda/copy",
        "//stream_executor/testing:targets",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sluice_library(
    name = "rig",
    srcs = [
        "rig.cc",
        "tuning.cc",
    ],
    hdrs = [
        "rig.h",
        "tuning.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/copy",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
    ],
)
