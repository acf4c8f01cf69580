# Holds two rules and the sluice program; the scripts here run outside Bazel.

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

cc_binary(
    name = "sluice",
    visibility = ["//visibility:public"],
    deps = ["//tools/cli:main"],
)
