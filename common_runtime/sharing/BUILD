load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

sluice_library(
    name = "page_exchange",
    srcs = ["page_exchange.cc"],
    hdrs = ["page_exchange.h"],
    visibility = ["//:internal"],
    deps = [
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_test(
    name = "page_exchange_test",
    srcs = ["page_exchange_test.cc"],
    deps = [
        ":page_exchange",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/host",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
    ],
)
