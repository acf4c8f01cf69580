load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "gpu_test")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")
load("//tools:embed.bzl", "cc_embed")
load("//tools/fuzz:defs.bzl", "fuzz_test")

package(default_visibility = ["//:internal"])

sluice_library(
    name = "runtime",
    srcs = [
        "device.cc",
        "device_allocator.cc",
        "launch_context.cc",
        "pinned_pools.cc",
        "race_checking.cc",
        "runtime.cc",
        "runtime_plan.cc",
        "thread_buffers.cc",
    ],
    hdrs = [
        "context_buffers.h",
        "device.h",
        "device_allocator.h",
        "device_setup.h",
        "launch_context.h",
        "lazy.h",
        "pinned_pools.h",
        "race_checking.h",
        "runtime.h",
        "runtime_plan.h",
        "thread_buffers.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":error_reference",
        ":options_cc_proto",
        ":runtime_options",
        ":workspace",
        "//common_runtime/allocator:async_allocator",
        "//common_runtime/allocator:bfc_allocator",
        "//common_runtime/allocator:guard_allocator",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator:nan_reset_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/allocator:passthrough_allocator",
        "//common_runtime/allocator:pinned_allocator",
        "//common_runtime/allocator:sub_allocator",
        "//common_runtime/allocator:unified_allocator",
        "//common_runtime/device:device_id",
        "//common_runtime/device:device_id_manager",
        "//common_runtime/device:device_id_utils",
        "//common_runtime/device:device_name",
        "//common_runtime/trace:snapshot_allocator",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/builtins",
        "//stream_executor/checker",
        "//stream_executor/library/memory",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

proto_library(
    name = "options_proto",
    srcs = ["options.proto"],
    visibility = ["//visibility:private"],
)

cc_proto_library(
    name = "options_cc_proto",
    visibility = ["//visibility:public"],
    deps = [":options_proto"],
)

cc_embed(
    name = "options_descriptor_set",
    src = ":options_proto",
    function = "sluice::internal::OptionsDescriptorSet",
    visibility = ["//visibility:private"],
)

sluice_library(
    name = "runtime_options",
    srcs = [
        "annotated_options.cc",
        "options_environment.cc",
        "options_parser.cc",
        "options_schema.cc",
        "runtime_options.cc",
    ],
    hdrs = [
        "annotated_options.h",
        "options_environment.h",
        "options_parser.h",
        "options_schema.h",
        "runtime_options.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":options_cc_proto",
        ":options_descriptor_set",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@protobuf",
        "@re2",
    ],
)

sluice_library(
    name = "error_reference",
    srcs = ["error_reference.cc"],
    hdrs = ["error_reference.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor/base",
        "@abseil-cpp//absl/status",
    ],
)

sluice_library(
    name = "workspace",
    srcs = ["workspace.cc"],
    hdrs = ["workspace.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sluice_library(
    name = "runtime_fixture",
    testonly = True,
    hdrs = ["runtime_fixture.h"],
    deps = [
        ":runtime",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_library(
    name = "runtime_cases",
    testonly = True,
    srcs = [
        "launch_context_test.cc",
        "runtime_test.cc",
    ],
    deps = [
        ":runtime",
        ":runtime_fixture",
        "//stream_executor",
        "//stream_executor/library/memory",
        "//stream_executor/testing",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "runtime_tests",
    size = "medium",
    cases = ":runtime_cases",
)

sluice_test(
    name = "runtime_options_test",
    srcs = ["runtime_options_test.cc"],
    data = glob(["data/*"]),
    deps = [
        ":options_cc_proto",
        ":runtime_options",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_test(
    name = "runtime_settings_test",
    srcs = ["runtime_settings_test.cc"],
    data = glob(["data/*"]),
    deps = [
        ":options_cc_proto",
        ":runtime",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/host",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_test(
    name = "four_cards_test",
    srcs = ["four_cards_test.cc"],
    tags = [
        "fake",
        "races",
    ],
    deps = [
        ":runtime",
        ":runtime_fixture",
        "//stream_executor",
        "//stream_executor/conformance:on_fake",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_binary(
    name = "unloading_benchmark",
    testonly = True,
    srcs = ["unloading_benchmark.cc"],
    tags = ["benchmark"],
    deps = [
        ":runtime",
        "//stream_executor",
        "//stream_executor/testing",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

gpu_test(
    name = "visibility_gpu_test",
    srcs = ["visibility_gpu_test.cc"],
    linkopts = ["-ldl"],
    deps = [
        ":options_cc_proto",
        ":runtime",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:on_gpu",
        "//stream_executor/cuda:activation",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

fuzz_test(
    name = "options_fuzzer",
    dictionary = [
        "{",
        "}",
        "[",
        "]",
        '"',
        ",",
        "#",
        r"\\",
        r"\\377",
        r"\\u0000",
        "\r",
        "-",
        ".5",
        "e-9",
        "e39",
        "nan",
        "inf",
        "null",
        "1023.9",
        "gpu_options {",
        "allocator: ASYNC\n",
        "allocator_type: 'bfc'\n",
        "headroom_mb: 1\n",
        "per_process_gpu_memory_fraction: 2\n",
        "experimental { use_unified_memory: true }\n",
        "use_cuda_malloc_async: true\n",
        "virtual_devices {}\n",
        "device_ordinal: 0\n",
        "|",
        "false",
        "memory_guard",
        "cuda_malloc",
        "_async",
        r"\xFF\xFE",
        r"\xFE\xFF",
        r"\xD8\xD8",
        r"\xDC\xDC",
        r"a\x00",
    ],
    runs = 2000,
    seeds = [
        "allocator: BFC\nallow_growth: true\nheadroom_mb: 12.5\ndebug { guard: true }  # A comment.\n",
        'visible_device_list: "2, 0"\nexperimental {\nvirtual_devices {\nmemory_limit_mb: [64, 32]\npriority: [0, -1]\n}\nvirtual_devices {}\n}\n',
        "gpu_options {\nper_process_gpu_memory_fraction: 0.5\nexperimental {\nnum_virtual_devices_per_gpu: 2\ngpu_host_mem_limit_in_mb: 128\n}\n}\n",
        "platform: 'Host'\npolling_active_delay_usecs: 10\nscratch {\nscalar_bytes: 16\n}\n",
        '{\n"allocator": "bfc",\n"allowGrowth": 1,\n"headroomMb": 12.5,\n"debug": {"guard": "True"}}',
        '{"gpuOptions": {"visibleDeviceList": "1", "experimental": {\n"virtualDevices": [{"memoryLimitMb": [64, 32]}]}}, "scratch": {"scalarBytes": "16"}}',
        "allow_growth: false\n|true|0|memory_guard|64|\nallocator: PAGED\n",
        "allocator: ASYNC\n|maybe||||\nexperimental { use_cuda_malloc_async: false }\n",
        "per_process_gpu_memory_fraction: 0.5\n|||cuda_malloc_async|1.5|\nexperimental { virtual_devices { memory_limit_mb: 8 } }\n",
        'experimental { virtual_devices {} }\n|1|1|cuda_malloc||{"perProcessGpuMemoryFraction": 1}',
        "allow_growth: true\n",
        # These are "#", a euro sign and a surrogate pair, in each byte order of UTF-16.
        r"\xFF\xFE#\x00\xAC\x20\x3D\xD8\x00\xDE",
        r"\xFE\xFF\x00#\x20\xAC\xD8\x3D\xDE\x00",
    ],
    deps = [
        ":options_cc_proto",
        ":runtime",
        ":runtime_options",
        "//stream_executor",
        "//stream_executor/host",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
