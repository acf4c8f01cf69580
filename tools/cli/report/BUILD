load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//tools:embed.bzl", "cc_embed")

cc_embed(
    name = "address_map_js",
    src = "address_map.js",
    function = "sluice::cli::AddressMapJs",
)

cc_embed(
    name = "common_js",
    src = "common.js",
    function = "sluice::cli::CommonJs",
)

cc_embed(
    name = "page_css",
    src = "page.css",
    function = "sluice::cli::PageCss",
)

cc_embed(
    name = "page_html",
    src = "page.html",
    function = "sluice::cli::PageHtml",
)

cc_embed(
    name = "page_js",
    src = "page.js",
    function = "sluice::cli::PageJs",
)

cc_embed(
    name = "timeline_js",
    src = "timeline.js",
    function = "sluice::cli::TimelineJs",
)

cc_library(
    name = "page",
    srcs = ["page.cc"],
    hdrs = ["page.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":address_map_js",
        ":common_js",
        ":page_css",
        ":page_html",
        ":page_js",
        ":summary",
        ":timeline_js",
        "//tools/cli:json",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "summary",
    srcs = ["summary.cc"],
    hdrs = ["summary.h"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        "//common_runtime/trace:progress_callback",
        "//common_runtime/trace:snapshot",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_test(
    name = "summary_test",
    size = "small",
    srcs = ["summary_test.cc"],
    deps = [
        ":summary",
        "//common_runtime/trace:snapshot",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
