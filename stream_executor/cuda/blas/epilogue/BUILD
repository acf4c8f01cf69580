load("//tools:cc_rules.bzl", "sluice_library")

# What the plugin's own kernels do to a sum before they store it.
package(default_visibility = ["//:internal"])

sluice_library(
    name = "epilogue",
    srcs = ["epilogue.cc"],
    hdrs = ["epilogue.h"],
    deps = ["//stream_executor"],
)

exports_files(
    ["epilogue.cuh"],
    visibility = ["//stream_executor/cuda/blas:__subpackages__"],
)
