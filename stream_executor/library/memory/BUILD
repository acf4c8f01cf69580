load("//tools:cc_rules.bzl", "sluice_library")

# All that the Runtime, and every allocator but the paged one, may know of the core.
sluice_library(
    name = "memory",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = ["//stream_executor/core"],
    visibility = ["//common_runtime:__subpackages__"],
    deps = [
        "//stream_executor:headers",
        "//stream_executor/base",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)
