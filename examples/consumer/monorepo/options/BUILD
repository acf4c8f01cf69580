load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

cc_binary(
    name = "print",
    srcs = ["print.cc"],
    deps = ["@gpu_runtime//common_runtime/runtime:runtime_options"],
)
