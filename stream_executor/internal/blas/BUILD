load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

package(default_visibility = ["//:internal"])

cc_library(
    name = "lowering",
    srcs = [
        "matrix_lowering.cc",
        "vector_lowering.cc",
    ],
    hdrs = ["lowering.h"],
    deps = [
        ":operands",
        ":rules",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:device_memory",
        "//stream_executor:matrix",
        "//stream_executor:memory_kind",
        "//stream_executor:observer",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_test(
    name = "footprint_test",
    size = "small",
    srcs = ["footprint_test.cc"],
    deps = [
        ":footprint",
        "@abseil-cpp//absl/algorithm:container",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "elements",
    srcs = ["elements.cc"],
    hdrs = ["elements.h"],
    deps = [
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:float16",
        "//stream_executor:float8",
    ],
)

cc_library(
    name = "footprint",
    srcs = ["footprint.cc"],
    hdrs = ["footprint.h"],
    deps = [
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "operands",
    srcs = ["operands.cc"],
    hdrs = ["operands.h"],
    deps = [
        ":footprint",
        "//stream_executor:blas_backend",
        "//stream_executor:data_type",
        "//stream_executor:device_memory",
        "//stream_executor:matrix",
        "//stream_executor:observer",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "rules",
    hdrs = ["rules.h"],
    deps = [
        ":operands",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:matrix",
        "//stream_executor:observer",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)
