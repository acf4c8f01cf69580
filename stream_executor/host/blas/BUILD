load("@rules_cc//cc:cc_library.bzl", "cc_library")

cc_library(
    name = "blas",
    srcs = ["openblas.cc"],
    hdrs = ["openblas.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":gemm_task",
        ":openblas_library",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/host",
        "//stream_executor/internal/blas:elements",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "gemm_task",
    srcs = ["gemm_task.cc"],
    hdrs = ["gemm_task.h"],
    deps = [
        ":openblas_library",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:status_macros",
        "//stream_executor/internal/blas:elements",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "openblas_library",
    srcs = ["openblas_library.cc"],
    hdrs = ["openblas_library.h"],
    visibility = ["//tools/cli/doctor:__pkg__"],
    deps = [
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:status_macros",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:shared_library",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)
