load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//tools/fuzz:defs.bzl", "fuzz_test")

filegroup(
    name = "traces",
    srcs = [
        "data/bert_serve.csv.gz",
        "data/gpt2_train.csv.gz",
        "data/llama_decode.csv.gz",
        "data/resnet50_train.csv.gz",
    ],
    visibility = ["//:internal"],
)

cc_library(
    name = "trace",
    hdrs = ["trace.h"],
    visibility = ["//:internal"],
)

cc_library(
    name = "trace_reader",
    srcs = ["trace_reader.cc"],
    hdrs = ["trace_reader.h"],
    visibility = ["//:internal"],
    deps = [
        ":csv_row",
        ":line_reader",
        ":progress_callback",
        ":trace",
        ":trace_builder",
        ":trace_header",
        ":whole_number",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "trace_writer",
    srcs = ["trace_writer.cc"],
    hdrs = ["trace_writer.h"],
    visibility = ["//:internal"],
    deps = [
        ":gzip_file",
        ":owner_table",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "//stream_executor/internal:utf8",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@zlib",
    ],
)

cc_library(
    name = "replay",
    srcs = ["replay.cc"],
    hdrs = ["replay.h"],
    visibility = ["//:internal"],
    deps = [
        ":progress_callback",
        ":trace",
        "//stream_executor:allocator",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:out_of_memory",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "csv_row",
    srcs = ["csv_row.cc"],
    hdrs = ["csv_row.h"],
    deps = [
        ":line_reader",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "gzip_file",
    srcs = ["gzip_file.cc"],
    hdrs = ["gzip_file.h"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@zlib",
    ],
)

cc_library(
    name = "line_reader",
    srcs = ["line_reader.cc"],
    hdrs = ["line_reader.h"],
    deps = [
        ":gzip_file",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@zlib",
    ],
)

cc_library(
    name = "trace_builder",
    srcs = ["trace_builder.cc"],
    hdrs = ["trace_builder.h"],
    deps = [
        ":owner_table",
        ":trace",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "trace_header",
    srcs = ["trace_header.cc"],
    hdrs = ["trace_header.h"],
    deps = [
        ":csv_row",
        ":line_reader",
        ":snapshot_format",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "whole_number",
    srcs = ["whole_number.cc"],
    hdrs = ["whole_number.h"],
    deps = [
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_test(
    name = "replay_test",
    size = "small",
    srcs = ["replay_test.cc"],
    deps = [
        ":replay",
        ":trace",
        "//common_runtime/allocator:bfc_allocator",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:platform",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/host",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "trace_reader_test",
    size = "small",
    srcs = ["trace_reader_test.cc"],
    data = [
        ":format_samples",
        ":traces",
    ],
    deps = [
        ":trace",
        ":trace_reader",
        "//stream_executor/testing:scratch_file",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
        "@zlib",
    ],
)

cc_test(
    name = "trace_writer_test",
    size = "small",
    srcs = ["trace_writer_test.cc"],
    data = [
        "data/format_v1.csv",
        "data/format_v1_escaped_tags.csv",
    ],
    deps = [
        ":trace",
        ":trace_reader",
        ":trace_writer",
        "//stream_executor/testing:scratch_file",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "whole_number_test",
    size = "small",
    srcs = ["whole_number_test.cc"],
    deps = [
        ":whole_number",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "recording_allocator",
    srcs = ["recording_allocator.cc"],
    hdrs = ["recording_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":owner_table",
        ":trace_writer",
        "//stream_executor:allocator",
        "//stream_executor:allocator_adaptor",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

exports_files(
    glob(["data/*.csv.gz"]),
    visibility = ["//:internal"],
)

cc_test(
    name = "recording_allocator_test",
    size = "small",
    srcs = ["recording_allocator_test.cc"],
    deps = [
        ":recording_allocator",
        ":replay",
        ":trace_reader",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:allocator",
        "//stream_executor:executor",
        "//stream_executor:stream",
        "//stream_executor/host",
        "//stream_executor/testing:status_matchers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

fuzz_test(
    name = "trace_reader_fuzzer",
    dictionary = [
        ",",
        ";",
        r"\t",
        "|",
        '"',
        "\n",
        r"\r",
        "alloc,9,8,4\n",
        "free",
        "allocate",
        "(nil)",
        "0x",
        ".0",
        "E+03",
        ",id",
        r"\037\213",
    ],
    runs = 500,
    seed_files = [
        "data/format_v1.csv",
        "data/format_v1_escaped_tags.csv",
    ],
    seeds = [
        "Thread,Time,Action,Pointer,Size,Stream\n1,0,free,0x99,64,0x0\n1,0,allocate,0x7f00,256,(nil)\n" +
        "1,0,allocate,0x0,0,0\n1,0,allocate failure,(nil),9,0\n2,0,free,0x7F00,256,16\n",
        r"\357\273\277sep=;\r\nOP;Id;Bytes;Stream\r\nALLOC;5;1.024;0\r\n;;;\r\nFree;5;1024,0;1\r\n",
        'op,id,Tag,bytes,stream\nalloc,1,"a ""b""",8,0\nalloc,2,,8,0\nfree,1,c,8,0\n',
        'stream,note,bytes,id,op,"more\nnotes"\n0,"a, ""b""\nc","1,024",5,alloc\n1,5" disk,1024,5,free\n',
        # The gzip of a header and one row.
        r"\037\213\010\000\000\000\000\000\002\003\313\057\320\311\114\321\111\252\054\111\055\326\051\056\051\112\115\314\345\112\314\311\311\117\326\061\324\261\320\061\340\002\000\243\260\037\255\037\000\000\000",
    ],
    deps = [
        ":trace",
        ":trace_reader",
        ":trace_writer",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@zlib",
    ],
)

fuzz_test(
    name = "line_reader_fuzzer",
    dictionary = [
        "\n",
        r"\r",
        r"\r\n",
        r"\357\273\277",
    ],
    runs = 300,
    seeds = [
        r"one\r\ntwo",
        r"\357\273\277a\nb\r\rc\r\n\n",
        "sixteen bytes ok\n",
    ],
    deps = [
        ":line_reader",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

fuzz_test(
    name = "csv_row_fuzzer",
    dictionary = [
        ",",
        ";",
        r"\t",
        "|",
        '"',
        '""',
        " ",
        "\n",
        r"\v",
    ],
    runs = 1000,
    seeds = [
        '0a, b ,"c,d",,\n"e""f",5" disk\n',
        '1"two\nlines";x;"and\n\nthree"\ny\n',
        r'2a\t\t "b" \t',
        '3"a"b|""|c',
    ],
    deps = [
        ":csv_row",
        ":line_reader",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

fuzz_test(
    name = "whole_number_fuzzer",
    dictionary = [
        ",",
        ".",
        " ",
        "'",
        "0",
        "000",
        "E+",
        "e",
        "-",
        r"\u00A0",
        r"\u202F",
        r"\u2019",
    ],
    runs = 10000,
    seeds = [
        "1024",
        "1024.0",
        "1,024.00",
        "1.048.576",
        "1 024",
        "512.000",
        "1.024E+03",
        "18,446,744,073,709,551,615",
    ],
    deps = [
        ":whole_number",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "owner_table",
    srcs = ["owner_table.cc"],
    hdrs = ["owner_table.h"],
    deps = [
        "//stream_executor:source_location",
        "//stream_executor/internal:utf8",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "progress_callback",
    hdrs = ["progress_callback.h"],
    visibility = ["//:internal"],
)

cc_library(
    name = "replace_file",
    srcs = ["replace_file.cc"],
    hdrs = ["replace_file.h"],
    visibility = ["//:internal"],
    deps = [
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/random",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "snapshot",
    hdrs = ["snapshot.h"],
    visibility = ["//:internal"],
)

cc_library(
    name = "snapshot_allocator",
    srcs = ["snapshot_allocator.cc"],
    hdrs = ["snapshot_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":owner_table",
        ":replace_file",
        ":snapshot",
        ":snapshot_writer",
        "//stream_executor:allocator",
        "//stream_executor:allocator_adaptor",
        "//stream_executor:out_of_memory",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_library(
    name = "snapshot_format",
    hdrs = ["snapshot_format.h"],
    deps = ["@abseil-cpp//absl/strings:string_view"],
)

cc_library(
    name = "snapshot_reader",
    srcs = ["snapshot_reader.cc"],
    hdrs = ["snapshot_reader.h"],
    visibility = ["//:internal"],
    deps = [
        ":line_reader",
        ":progress_callback",
        ":snapshot",
        ":snapshot_format",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "snapshot_writer",
    srcs = ["snapshot_writer.cc"],
    hdrs = ["snapshot_writer.h"],
    deps = [
        ":snapshot",
        ":snapshot_format",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_test(
    name = "snapshot_reader_test",
    size = "small",
    srcs = ["snapshot_reader_test.cc"],
    data = [":format_samples"],
    deps = [
        ":snapshot",
        ":snapshot_reader",
        ":snapshot_writer",
        "//stream_executor/testing:scratch_file",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "snapshot_allocator_test",
    size = "small",
    srcs = ["snapshot_allocator_test.cc"],
    deps = [
        ":snapshot",
        ":snapshot_allocator",
        ":snapshot_reader",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:out_of_memory",
        "//stream_executor/host",
        "//stream_executor/testing:scratch_file",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

fuzz_test(
    name = "snapshot_reader_fuzzer",
    dictionary = [
        " ",
        "\n",
        r"\\",
        "ffffffffffffffff",
        "18446744073709551615",
        "alloc 10 8 0 0 8\n",
        "free 10 0\n",
        "owner 4 x\n",
        "+",
    ],
    runs = 500,
    seed_files = ["data/snapshot_v1.txt"],
    deps = [
        ":snapshot",
        ":snapshot_reader",
        ":snapshot_writer",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

filegroup(
    name = "format_samples",
    srcs = glob(["data/*_v1*"]),
    visibility = ["//:internal"],
)
