load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")
load("//tools/fuzz:defs.bzl", "fuzz_test")

exports_files(
    glob(["data/*.csv.gz"]),
    visibility = ["//:internal"],
)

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

filegroup(
    name = "format_samples",
    srcs = glob(["data/*_v1*"]),
    visibility = ["//:internal"],
)

# The part that needs no zlib. Every Runtime links it, through the snapshot allocator.
sluice_library(
    name = "snapshot",
    srcs = [
        "owner_table.cc",
        "replace_file.cc",
        "snapshot.cc",
    ],
    hdrs = [
        "owner_table.h",
        "replace_file.h",
        "snapshot.h",
    ],
    visibility = ["//:internal"],
    deps = [
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/random",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_library(
    name = "trace",
    srcs = [
        "csv.cc",
        "gzip_file.cc",
        "line_reader.cc",
        "replay.cc",
        "snapshot_reader.cc",
        "trace_reader.cc",
        "trace_writer.cc",
    ],
    hdrs = [
        "csv.h",
        "gzip_file.h",
        "line_reader.h",
        "progress_callback.h",
        "replay.h",
        "snapshot_reader.h",
        "trace.h",
        "trace_reader.h",
        "trace_writer.h",
    ],
    visibility = ["//:internal"],
    deps = [
        ":snapshot",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@zlib",
    ],
)

sluice_test(
    name = "trace_test",
    srcs = [
        "csv_test.cc",
        "replay_test.cc",
        "snapshot_reader_test.cc",
        "trace_reader_test.cc",
        "trace_writer_test.cc",
    ],
    data = [
        ":format_samples",
        ":traces",
    ],
    deps = [
        ":snapshot",
        ":trace",
        "//common_runtime/allocator:bfc_allocator",
        "//stream_executor",
        "//stream_executor/host",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@zlib",
    ],
)

sluice_library(
    name = "trace_recorder",
    srcs = ["trace_recorder.cc"],
    hdrs = ["trace_recorder.h"],
    visibility = ["//common_runtime/interop:__pkg__"],
    deps = [
        ":snapshot",
        ":trace",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
    ],
)

sluice_library(
    name = "recording_allocator",
    srcs = ["recording_allocator.cc"],
    hdrs = ["recording_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":trace",
        ":trace_recorder",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_test(
    name = "recording_allocator_test",
    srcs = ["recording_allocator_test.cc"],
    deps = [
        ":recording_allocator",
        ":trace",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/host",
        "//stream_executor/testing",
    ],
)

sluice_library(
    name = "snapshot_allocator",
    srcs = ["snapshot_allocator.cc"],
    hdrs = ["snapshot_allocator.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":snapshot",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sluice_test(
    name = "snapshot_allocator_test",
    srcs = ["snapshot_allocator_test.cc"],
    deps = [
        ":snapshot",
        ":snapshot_allocator",
        ":trace",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/host",
        "//stream_executor/testing",
        "@abseil-cpp//absl/time",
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
        ":trace",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

fuzz_test(
    name = "trace_fuzzer",
    dictionary = [
        ",",
        ";",
        "\t",
        "|",
        '"',
        "\n",
        "\r",
        "alloc,9,8,4\n",
        "free",
        "allocate",
        "(nil)",
        "0x",
        ".0",
        "E+03",
        ",id",
        r"\x1F\x8B",
        "\r\n",
        r"\xEF\xBB\xBF",
        '""',
        " ",
        r"\x0B",
        ".",
        "'",
        "0",
        "000",
        "E+",
        "e",
        "-",
        r"\xC2\xA0",
        r"\xE2\x80\xAF",
        r"\xE2\x80\x99",
    ],
    runs = 2000,
    seed_files = [
        "data/format_v1.csv",
        "data/format_v1_escaped_tags.csv",
    ],
    seeds = [
        "Thread,Time,Action,Pointer,Size,Stream\n1,0,free,0x99,64,0x0\n1,0,allocate,0x7f00,256,(nil)\n1,0,allocate,0x0,0,0\n1,0,allocate failure,(nil),9,0\n2,0,free,0x7F00,256,16\n",
        "\\xEF\\xBB\\xBFsep=;\r\nOP;Id;Bytes;Stream\r\nALLOC;5;1.024;0\r\n;;;\r\nFree;5;1024,0;1\r\n",
        'op,id,Tag,bytes,stream\nalloc,1,"a ""b""",8,0\nalloc,2,,8,0\nfree,1,c,8,0\n',
        'stream,note,bytes,id,op,"more\nnotes"\n0,"a, ""b""\nc","1,024",5,alloc\n1,5" disk,1024,5,free\n',
        # The gzip of a header and one row.
        r"\x1F\x8B\x08\x00\x00\x00\x00\x00\x02\x03\xCB\x2F\xD0\xC9\x4C\xD1\x49\xAA\x2C\x49\x2D\xD6\x29\x2E\x29\x4A\x4D\xCC\xE5\x4A\xCC\xC9\xC9\x4F\xD6\x31\xD4\xB1\xD0\x31\xE0\x02\x00\xA3\xB0\x1F\xAD\x1F\x00\x00\x00",
        "one\r\ntwo",
        "\\xEF\\xBB\\xBFa\nb\r\rc\r\n\n",
        "sixteen bytes ok\n",
        'a, b ,"c,d",,\n"e""f",5" disk\n',
        '"two\nlines";x;"and\n\nthree"\ny\n',
        'a\t\t "b" \t',
        '"a"b|""|c',
        "1024\n1024.0\n1,024.00\n1.048.576",
        "1 024\n512.000\n1.024E+03\n18,446,744,073,709,551,615",
    ],
    deps = [
        ":trace",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@zlib",
    ],
)
