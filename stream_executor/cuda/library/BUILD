load("@sluice_cuda//:toolkit.bzl", "LIBRARY_DIR")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

sluice_library(
    name = "library",
    srcs = ["toolkit.cc"],
    hdrs = ["toolkit.h"],
    local_defines = select({
        "//third_party/cuda:has_installation": ["SLUICE_CUDA_LIBRARY_DIR='\"{}\"'".format(LIBRARY_DIR)],
        "//conditions:default": ["SLUICE_CUDA_LIBRARY_DIR='\"\"'"],
    }),
    target_compatible_with = REQUIRES_CUDA,
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:driver",
        "//stream_executor/library",
        "//stream_executor/library:first_party",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_test(
    name = "toolkit_test",
    srcs = ["toolkit_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":library",
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/host",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
    ],
)
