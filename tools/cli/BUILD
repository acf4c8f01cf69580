load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//tools/fuzz:defs.bzl", "fuzz_test")

cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [":cli"],
)

cc_library(
    name = "cli",
    srcs = ["cli.cc"],
    hdrs = ["cli.h"],
    deps = [
        ":command",
        ":replay_command",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "allocators",
    srcs = ["allocators.cc"],
    hdrs = ["allocators.h"],
    deps = [
        "//common_runtime/allocator:async_allocator",
        "//common_runtime/allocator:bfc_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/allocator:passthrough_allocator",
        "//common_runtime/allocator:sub_allocator",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "arguments",
    srcs = ["arguments.cc"],
    hdrs = ["arguments.h"],
    deps = [
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "byte_size",
    srcs = ["byte_size.cc"],
    hdrs = ["byte_size.h"],
    deps = [
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "command",
    hdrs = ["command.h"],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "replay_command",
    srcs = ["replay_command.cc"],
    hdrs = ["replay_command.h"],
    deps = [
        ":allocators",
        ":arguments",
        ":byte_size",
        ":command",
        ":replay_report",
        "//common_runtime/trace",
        "//common_runtime/trace:replay",
        "//common_runtime/trace:trace_reader",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:platform_manager",
        "//stream_executor:status_macros",
        "//stream_executor/builtins",
        "//stream_executor/host",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "replay_report",
    srcs = ["replay_report.cc"],
    hdrs = ["replay_report.h"],
    deps = [
        ":json",
        "//common_runtime/trace",
        "//common_runtime/trace:replay",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
    ],
)

cc_test(
    name = "byte_size_test",
    size = "small",
    srcs = ["byte_size_test.cc"],
    deps = [
        ":byte_size",
        "//stream_executor/testing:status_matchers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "cli_test",
    size = "small",
    srcs = ["cli_test.cc"],
    data = ["//common_runtime/trace:traces"],
    deps = [
        ":cli",
        "//stream_executor/testing:scratch_file",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "json_test",
    size = "small",
    srcs = ["json_test.cc"],
    deps = [
        ":json",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

fuzz_test(
    name = "arguments_fuzzer",
    dictionary = [
        "\n",
        "-",
        "=",
        "--\n",
        "--limit\n",
        "--limit=",
        "--json",
        "-h\n",
    ],
    runs = 5000,
    seeds = [
        "--limit=1GiB\n--json\ntrace.csv",
        "a\n--limit\n-1\n-h\n--\n--json\nb",
    ],
    deps = [
        ":arguments",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

fuzz_test(
    name = "byte_size_fuzzer",
    dictionary = [
        ".",
        " ",
        "-",
        "0",
        "9",
        "B",
        "KiB",
        "MB",
        "TiB",
    ],
    runs = 10000,
    seeds = [
        "4096",
        "20GiB",
        "1.5 gb",
        ".5MIB",
        "4.35kB",
        "16777215.999999999999TiB",
        "18446744.07TB",
    ],
    deps = [
        ":byte_size",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

fuzz_test(
    name = "json_fuzzer",
    dictionary = [
        '"',
        r"\\",
        r"\300\200",
        r"\340\237\277",
        r"\355\240\200",
        r"\364\220\200\200",
    ],
    runs = 3000,
    seeds = [
        r'a "b"\\\n',
        r"\u0080\u07FF\u0800\uD7FF\uE000\uFFFF",
        r"\U00010000\U0010FFFF",
    ],
    deps = [
        ":json",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
