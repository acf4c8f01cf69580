# The program in docs/tutorial.md, which is built from that page's code blocks.

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//examples:without_wait.bzl", "without_wait")
load("//third_party/cuda:defs.bzl", "cuda_fatbin")

# The #line directives make the compiler and the race checker name the lines of the page.
[
    genrule(
        name = language + "_blocks",
        srcs = ["//docs:tutorial.md"],
        outs = [file],
        cmd = r"""awk '
            /^```/ { is_inside = 0 }
            is_inside
            $$0 == "```%s" { is_inside = 1; print "#line", NR + 1, "\"tutorial.md\"" }
            ' $< >$@""" % language,
    )
    for language, file in [
        ("cpp", "tutorial.cc"),
        ("cuda", "kernels.h"),
    ]
]

cc_library(
    name = "kernels",
    hdrs = ["kernels.h"],
    deps = ["//stream_executor"],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = ["kernels.cu"],
    function = "KernelsFatbin",
    deps = [":kernels"],
)

DEPS = [
    ":kernels",
    ":kernels_fatbin",
    "//common_runtime/runtime",
    "//stream_executor",
]

cc_binary(
    name = "tutorial",
    srcs = ["tutorial.cc"],
    tags = ["example"],
    deps = DEPS,
)

without_wait(
    name = "tutorial_without_wait_source",
    src = "tutorial.cc",
)

cc_binary(
    name = "tutorial_without_wait",
    testonly = True,
    srcs = ["tutorial_without_wait.cc"],
    deps = DEPS,
)

cc_test(
    name = "tutorial_test",
    size = "small",
    srcs = ["tutorial_test.cc"],
    data = [
        ":tutorial",
        ":tutorial_without_wait",
        "//docs:tutorial.md",
    ],
    tags = [
        "noasan",
        "notsan",
    ],
    deps = [
        "//examples:run_command",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
