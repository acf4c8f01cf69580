load("@rules_cc//cc:cc_library.bzl", "cc_library")

package(default_visibility = ["//:internal"])

cc_library(
    name = "first_failure",
    hdrs = ["first_failure.h"],
    deps = [
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "rules",
    srcs = ["rules.cc"],
    hdrs = ["rules.h"],
    deps = [
        "//stream_executor:collectives_backend",
        "//stream_executor:collectives_options",
        "//stream_executor:device_memory",
        "//stream_executor:observer",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "outcomes",
    hdrs = ["outcomes.h"],
    deps = [
        ":first_failure",
        ":recovery",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "stream_errors",
    srcs = ["stream_errors.cc"],
    hdrs = ["stream_errors.h"],
    deps = [
        ":outcomes",
        ":prerequisites",
        "//stream_executor:observer",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
    ],
)

cc_library(
    name = "prerequisites",
    srcs = ["prerequisites.cc"],
    hdrs = ["prerequisites.h"],
    deps = [
        ":outcomes",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "recovery",
    srcs = ["recovery.cc"],
    hdrs = ["recovery.h"],
    deps = [
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:unique_id",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
    ],
)
