load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//third_party/cuda:defs.bzl", "cuda_fatbin")
load("//tools:cc_rules.bzl", "sluice_test")
load("//tools:embed.bzl", "cc_embed")
load(":without_wait.bzl", "without_wait")

DIGITS_DEPS = [
    ":digits_data",
    ":digits_fatbin",
    ":digits_kernels",
    "//common_runtime/runtime",
    "//stream_executor",
    "@abseil-cpp//absl/flags:flag",
    "@abseil-cpp//absl/flags:parse",
    "@abseil-cpp//absl/flags:usage",
    "@abseil-cpp//absl/status",
    "@abseil-cpp//absl/status:statusor",
    "@abseil-cpp//absl/strings:str_format",
    "@abseil-cpp//absl/time",
    "@abseil-cpp//absl/types:span",
]

cc_binary(
    name = "digits",
    srcs = ["digits.cc"],
    tags = ["example"],
    visibility = ["//stream_executor/checker:__pkg__"],
    deps = DIGITS_DEPS,
)

cc_library(
    name = "digits_data",
    srcs = ["digits_data.cc"],
    hdrs = ["digits_data.h"],
    deps = [
        ":digits_csv",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "digits_kernels",
    hdrs = ["digits_kernels.h"],
    deps = [
        "//stream_executor",
    ],
)

cuda_fatbin(
    name = "digits_fatbin",
    srcs = ["digits_kernels.cu"],
    function = "digits::Fatbin",
    deps = [":digits_kernels"],
)

cc_embed(
    name = "digits_csv",
    src = "data/digits.csv",
    function = "digits::Csv",
)

sluice_test(
    name = "examples_test",
    size = "large",
    srcs = [
        "digits_test.cc",
        "npu_demo_test.cc",
    ],
    data = [
        ":digits",
        "//examples/pluggable_device:npu_demo",
    ],
    deps = [
        ":run_command",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "run_command",
    testonly = True,
    hdrs = ["run_command.h"],
    visibility = [
        ":__subpackages__",
        "//:internal",
    ],
)

cc_test(
    name = "waits_test",
    size = "medium",
    srcs = ["waits_test.cc"],
    data = [
        "digits.cc",
        ":digits",
        ":digits_without_wait",
        "//examples/pluggable_device:npu_demo",
        "//examples/pluggable_device:npu_demo.cc",
    ],
    tags = [
        "noasan",
        "notsan",
    ],
    deps = [
        ":run_command",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

without_wait(
    name = "digits_without_wait_source",
    src = "digits.cc",
)

cc_binary(
    name = "digits_without_wait",
    testonly = True,
    srcs = ["digits_without_wait.cc"],
    deps = DIGITS_DEPS,
)

genrule(
    name = "quick_start_source",
    srcs = ["//:README.md"],
    outs = ["quick_start.cc"],
    cmd = "sed -n '/^```cpp/,/^```/{/^```/!p}' $< >$@",
)

# The program in the README.
cc_binary(
    name = "quick_start",
    srcs = ["quick_start.cc"],
    tags = ["example"],
    deps = [
        "//common_runtime/runtime",
        "//stream_executor",
    ],
)

cc_test(
    name = "quick_start_test",
    size = "small",
    srcs = ["quick_start_test.cc"],
    data = [":quick_start"],
    deps = [
        ":run_command",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
