load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//tools/fuzz:defs.bzl", "fuzz_test")

cc_library(
    name = "main",
    srcs = ["main.cc"],
    visibility = ["//tools:__pkg__"],
    deps = [
        ":cli",
        "@abseil-cpp//absl/log:initialize",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "cli",
    srcs = ["cli.cc"],
    hdrs = ["cli.h"],
    deps = [
        ":arguments",
        ":command",
        ":doctor_command",
        ":progress",
        ":replay_command",
        ":report_command",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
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
        "//common_runtime/trace",
        "//common_runtime/trace:replay",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/host",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:physical_memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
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
    deps = [
        ":arguments",
        ":progress",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    visibility = [":__subpackages__"],
    deps = [
        "@abseil-cpp//absl/algorithm:container",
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
        ":command",
        ":comparison",
        ":replay_flags",
        ":replay_output",
        ":testbed",
        "//common_runtime/trace",
        "//common_runtime/trace:replay",
        "//common_runtime/trace:trace_reader",
        "//stream_executor:executor",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_library(
    name = "replay_output",
    srcs = ["replay_output.cc"],
    hdrs = ["replay_output.h"],
    deps = [
        ":comparison",
        ":json",
        ":table",
        "//common_runtime/trace",
        "//common_runtime/trace:replay",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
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
        ":allocators",
        ":cli",
        ":in_process",
        "//common_runtime/trace",
        "//stream_executor/testing:scratch_file",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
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

cc_library(
    name = "comparison",
    srcs = ["comparison.cc"],
    hdrs = ["comparison.h"],
    deps = [
        ":allocators",
        ":progress",
        "//common_runtime/trace",
        "//common_runtime/trace:replay",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "doctor_command",
    srcs = ["doctor_command.cc"],
    hdrs = ["doctor_command.h"],
    deps = [
        ":arguments",
        ":command",
        "//common_runtime/runtime:runtime_options",
        "//stream_executor/internal:quote",
        "//tools/cli/doctor:checkup",
        "//tools/cli/doctor:machine",
        "//tools/cli/doctor:output",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "replay_flags",
    srcs = ["replay_flags.cc"],
    hdrs = ["replay_flags.h"],
    deps = [
        ":allocators",
        ":arguments",
        ":byte_size",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "report_command",
    srcs = ["report_command.cc"],
    hdrs = ["report_command.h"],
    deps = [
        ":arguments",
        ":command",
        ":json",
        ":replay_flags",
        ":table",
        ":testbed",
        ":trace_snapshot",
        "//common_runtime/trace",
        "//common_runtime/trace:replace_file",
        "//common_runtime/trace:snapshot",
        "//common_runtime/trace:snapshot_reader",
        "//common_runtime/trace:trace_reader",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "//tools/cli/report:page",
        "//tools/cli/report:summary",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "testbed",
    srcs = ["testbed.cc"],
    hdrs = ["testbed.h"],
    deps = [
        ":replay_flags",
        "//common_runtime/trace",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:platform_manager",
        "//stream_executor:status_macros",
        "//stream_executor/builtins",
        "//stream_executor/host",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "trace_snapshot",
    srcs = ["trace_snapshot.cc"],
    hdrs = ["trace_snapshot.h"],
    deps = [
        ":allocators",
        "//common_runtime/trace",
        "//common_runtime/trace:progress_callback",
        "//common_runtime/trace:replay",
        "//common_runtime/trace:snapshot",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "progress",
    srcs = ["progress.cc"],
    hdrs = ["progress.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//common_runtime/trace:progress_callback",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "table",
    hdrs = ["table.h"],
    visibility = [":__subpackages__"],
    deps = [
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "in_process",
    testonly = True,
    hdrs = ["in_process.h"],
    deps = [
        ":cli",
        "//stream_executor/testing:scratch_file",
    ],
)

cc_test(
    name = "report_command_test",
    size = "small",
    srcs = ["report_command_test.cc"],
    data = ["//common_runtime/trace:format_samples"],
    deps = [
        ":in_process",
        "//stream_executor/testing:scratch_file",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
