load("//tools:cc_rules.bzl", "sluice_library")

# The interfaces, with no back end.
sluice_library(
    name = "stream_executor",
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//stream_executor/core",
        "//stream_executor/library/blas",
        "//stream_executor/library/collectives",
    ],
    visibility = ["//visibility:public"],
    deps = [":headers"],
)

# The same headers, for the targets that implement them.
sluice_library(
    name = "headers",
    hdrs = glob(["*.h"]),
    visibility = [
        "//stream_executor/core:__pkg__",
        "//stream_executor/library:__subpackages__",
    ],
    deps = [
        "//stream_executor/base",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)
