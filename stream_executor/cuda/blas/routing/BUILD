load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

# How to run a GEMM whose operands the fast kernels cannot take. Arithmetic only: it needs no CUDA.
package(default_visibility = ["//:internal"])

sluice_test(
    name = "route_test",
    srcs = ["route_test.cc"],
    tags = ["notsan"],
    deps = [
        ":routing",
    ],
)

sluice_library(
    name = "routing",
    srcs = [
        "cost.cc",
        "geometry.cc",
        "realigning.cc",
        "route.cc",
        "splitting.cc",
        "staging.cc",
    ],
    hdrs = [
        "cost.h",
        "geometry.h",
        "realigning.h",
        "repack.h",
        "route.h",
        "schedule.h",
        "splitting.h",
        "staging.h",
    ],
    deps = [
        "//stream_executor",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)
