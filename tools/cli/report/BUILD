load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")
load("//tools:embed.bzl", "cc_embed")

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

genrule(
    name = "script",
    # do not sort: page.js runs last, and uses what the others define.
    srcs = [
        "common.js",
        "timeline.js",
        "address_map.js",
        "page.js",
    ],
    outs = ["script.js"],
    cmd = "cat $(SRCS) >$@",
)

cc_embed(
    name = "page_script",
    src = "script.js",
    function = "sluice::cli::PageScript",
)

sluice_library(
    name = "report",
    srcs = [
        "page.cc",
        "summary.cc",
    ],
    hdrs = [
        "page.h",
        "summary.h",
    ],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":page_css",
        ":page_html",
        ":page_script",
        "//common_runtime/trace",
        "//common_runtime/trace:snapshot",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_test(
    name = "summary_test",
    srcs = ["summary_test.cc"],
    tags = ["notsan"],
    deps = [
        ":report",
        "//common_runtime/trace:snapshot",
    ],
)
