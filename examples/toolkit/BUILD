# Code that uses the CUDA toolkit beside Sluice. Like a user's own package, this one can see only
# Sluice's public targets.

load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//third_party/cuda:defs.bzl", "cuda_library", "gpu_test")

cuda_library(
    name = "offsets",
    srcs = ["offsets.cu"],
    hdrs = ["offsets.h"],
    deps = [
        "//stream_executor",
        "//stream_executor/cuda:activation",
        "//stream_executor/library",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)

gpu_test(
    name = "offsets_gpu_test",
    size = "small",
    srcs = ["offsets_gpu_test.cc"],
    deps = [
        ":offsets",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/cuda",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "parts_test",
    size = "small",
    srcs = ["parts_test.cc"],
    tags = [
        "noasan",
        "notsan",
    ],
    deps = [
        "//third_party/cuda:cccl",
        "//third_party/cuda:nvrtc",
        "//third_party/cuda:runtime",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
