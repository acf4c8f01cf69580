load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//examples:without_wait.bzl", "without_wait")

SERVER_DEPS = [
    "//common_runtime/allocator:budget_allocator",
    "//common_runtime/runtime",
    "//stream_executor",
    "@abseil-cpp//absl/flags:flag",
    "@abseil-cpp//absl/flags:parse",
    "@abseil-cpp//absl/flags:usage",
    "@abseil-cpp//absl/status",
    "@abseil-cpp//absl/status:statusor",
    "@abseil-cpp//absl/strings",
    "@abseil-cpp//absl/strings:str_format",
    "@abseil-cpp//absl/synchronization",
]

MODEL_DEPS = [
    "//stream_executor",
    "@abseil-cpp//absl/numeric:bits",
    "@abseil-cpp//absl/status",
    "@abseil-cpp//absl/status:statusor",
    "@abseil-cpp//absl/types:span",
]

cc_binary(
    name = "server",
    srcs = ["server.cc"],
    tags = ["example"],
    visibility = ["//examples:__pkg__"],
    deps = SERVER_DEPS + [":model"],
)

cc_library(
    name = "model",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    deps = MODEL_DEPS,
)

cc_test(
    name = "server_test",
    size = "large",
    srcs = ["server_test.cc"],
    data = [":server"],
    deps = [
        "//examples:run_command",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

# The rest is for //examples:waits_test.
exports_files(
    [
        "model.cc",
        "server.cc",
    ],
    visibility = ["//examples:__pkg__"],
)

[without_wait(
    name = "model_without_wait_%d" % i,
    src = "model.cc",
    index = i,
) for i in [
    1,
    2,
]]

[cc_binary(
    name = "server_without_wait_%d" % i,
    testonly = True,
    srcs = [
        "model.h",
        "model_without_wait_%d.cc" % i,
        "server.cc",
    ],
    visibility = ["//examples:__pkg__"],
    deps = depset(SERVER_DEPS + MODEL_DEPS).to_list(),
) for i in [
    1,
    2,
]]
