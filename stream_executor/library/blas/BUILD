load("//tools:cc_rules.bzl", "sluice_library")

sluice_library(
    name = "blas",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//stream_executor:__pkg__"],
    deps = [
        "//stream_executor:headers",
        "//stream_executor/base",
        "//stream_executor/library",
        "//stream_executor/library:first_party",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/memory",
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

# The one header that plugins and tests share.
sluice_library(
    name = "elements",
    hdrs = ["elements.h"],
    visibility = ["//:internal"],
    deps = [
        ":blas",  # keep
        "//stream_executor:headers",
    ],
)
