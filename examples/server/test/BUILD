load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("//third_party/cuda:defs.bzl", "gpu_test")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

cc_library(
    name = "tiny_model",
    testonly = True,
    srcs = ["tiny_model.cc"],
    hdrs = ["tiny_model.h"],
    deps = [
        "//examples/server:config",
        "//examples/server:json",
        "//stream_executor",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_library(
    name = "model_cases",
    testonly = True,
    srcs = ["model_test.cc"],
    deps = [
        ":tiny_model",
        "//common_runtime/runtime",
        "//examples/server:config",
        "//examples/server:model",
        "//examples/server:scheduler",
        "//stream_executor",
        "//stream_executor/checker:no_findings",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

sluice_test(
    name = "gpt2_host_test",
    size = "medium",
    env = {"GPT2_TEST_PLATFORM": "host"},
    deps = [":model_cases"],
)

gpu_test(
    name = "gpt2_gpu_test",
    size = "small",
    deps = [
        ":model_cases",
        "@googletest//:gtest_main",
    ],
)

sluice_test(
    name = "server_test",
    size = "medium",
    srcs = [
        "server_test.cc",
        "tokenizer_test.cc",
    ],
    data = [
        "//examples/server",
        "//examples/server:server_without_wait",
    ],
    deps = [
        ":tiny_model",
        "//examples:run_command",
        "//examples/server:json",
        "//examples/server:tokenizer",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
    ],
)
