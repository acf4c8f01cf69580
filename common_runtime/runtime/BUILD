load("@protobuf//bazel:cc_proto_library.bzl", "cc_proto_library")
load("@protobuf//bazel:proto_library.bzl", "proto_library")
load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "gpu_test")

package(default_visibility = ["//:internal"])

cc_library(
    name = "runtime",
    srcs = [
        "device.cc",
        "launch_context.cc",
        "runtime.cc",
    ],
    hdrs = [
        "context_buffers.h",
        "device.h",
        "launch_context.h",
        "runtime.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":context_buffers",
        ":device_allocator",
        ":device_setup",
        ":error_reference",
        ":lazy",
        ":options_cc_proto",
        ":pinned_pools",
        ":race_checking",
        ":runtime_options",
        ":thread_buffers",
        ":workspace",
        "//common_runtime/device:device_id",
        "//common_runtime/device:device_id_manager",
        "//common_runtime/device:device_id_utils",
        "//common_runtime/device:device_name",
        "//common_runtime/runtime/options:annotated_options",
        "//common_runtime/runtime/options:plan",
        "//stream_executor:allocate_options",
        "//stream_executor:allocator",
        "//stream_executor:blas",
        "//stream_executor:buffer",
        "//stream_executor:device_description",
        "//stream_executor:device_memory",
        "//stream_executor:executor",
        "//stream_executor:module",
        "//stream_executor:platform",
        "//stream_executor:platform_manager",
        "//stream_executor:source_location",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_options",
        "//stream_executor:stream_point",
        "//stream_executor/builtins",
        "//stream_executor/checker",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:capture",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/base:core_headers",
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
    visibility = ["//common_runtime/runtime/options:__pkg__"],
)

cc_proto_library(
    name = "options_cc_proto",
    visibility = ["//visibility:public"],
    deps = [":options_proto"],
)

cc_library(
    name = "runtime_options",
    srcs = ["runtime_options.cc"],
    hdrs = ["runtime_options.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":options_cc_proto",
        "//common_runtime/runtime/options:annotated_options",
        "//common_runtime/runtime/options:environment",
        "//common_runtime/runtime/options:parser",
        "//common_runtime/runtime/options:schema",
        "//common_runtime/runtime/options:text_file",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "error_reference",
    srcs = ["error_reference.cc"],
    hdrs = ["error_reference.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor/internal:per_thread",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "workspace",
    srcs = ["workspace.cc"],
    hdrs = ["workspace.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//common_runtime/allocator:address_range",
        "//stream_executor:buffer",
        "//stream_executor:device_memory",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "thread_buffers",
    srcs = ["thread_buffers.cc"],
    hdrs = ["thread_buffers.h"],
    deps = [
        ":context_buffers",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:per_thread",
        "@abseil-cpp//absl/base:core_headers",
    ],
)

cc_library(
    name = "pinned_pools",
    srcs = ["pinned_pools.cc"],
    hdrs = ["pinned_pools.h"],
    deps = [
        "//common_runtime/allocator:accounts",
        "//common_runtime/allocator:pinned_allocator",
        "//common_runtime/allocator:sub_allocator",
        "//stream_executor:allocator",
        "//stream_executor:allocator_adaptor",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:device",
        "//stream_executor/internal:diagnosis",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "lazy",
    hdrs = ["lazy.h"],
    deps = [
        "//stream_executor:status_macros",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "device_setup",
    hdrs = ["device_setup.h"],
    deps = [
        ":lazy",
        ":options_cc_proto",
        ":pinned_pools",
        "//common_runtime/device:device_id",
        "//common_runtime/runtime/options:plan",
        "//stream_executor:platform",
        "//stream_executor/checker",
    ],
)

cc_library(
    name = "device_allocator",
    srcs = ["device_allocator.cc"],
    hdrs = ["device_allocator.h"],
    deps = [
        ":device_setup",
        ":options_cc_proto",
        "//common_runtime/allocator:async_allocator",
        "//common_runtime/allocator:bfc_allocator",
        "//common_runtime/allocator:guard_allocator",
        "//common_runtime/allocator:nan_reset_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/allocator:passthrough_allocator",
        "//common_runtime/allocator:sub_allocator",
        "//common_runtime/allocator:unified_allocator",
        "//common_runtime/trace:snapshot_allocator",
        "//stream_executor:allocator",
        "//stream_executor:device_description",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor/internal:device",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "context_buffers",
    hdrs = ["context_buffers.h"],
    deps = [
        "//stream_executor:buffer",
        "//stream_executor:device_memory",
        "//stream_executor:stream_point",
    ],
)

cc_library(
    name = "runtime_fixture",
    testonly = True,
    hdrs = ["runtime_fixture.h"],
    deps = [
        ":runtime",
        "//stream_executor:allocator",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/testing:device_fixture",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "runtime_cases",
    testonly = True,
    srcs = [
        "launch_context_cases.cc",
        "runtime_cases.cc",
    ],
    deps = [
        ":runtime",
        ":runtime_fixture",
        "//stream_executor:allocator",
        "//stream_executor:blas",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:graph",
        "//stream_executor:matrix",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:heap_bytes",
        "//stream_executor/testing:scratch_file",
        "//stream_executor/testing:status_matchers",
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

cc_test(
    name = "runtime_options_test",
    size = "small",
    srcs = ["runtime_options_test.cc"],
    data = glob(["data/*"]),
    deps = [
        ":options_cc_proto",
        ":runtime_options",
        "//stream_executor/testing:scratch_file",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "runtime_settings_test",
    size = "small",
    srcs = ["runtime_settings_test.cc"],
    data = glob(["data/*"]),
    deps = [
        ":options_cc_proto",
        ":runtime",
        "//stream_executor:status_macros",
        "//stream_executor/host",
        "//stream_executor/internal:physical_memory",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "four_cards_test",
    size = "small",
    srcs = ["four_cards_test.cc"],
    tags = ["fake"],
    deps = [
        ":runtime",
        ":runtime_fixture",
        "//stream_executor:blas",
        "//stream_executor:executor",
        "//stream_executor:graph",
        "//stream_executor:matrix",
        "//stream_executor:memory_kind",
        "//stream_executor:module",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:heap_bytes",
        "//stream_executor/testing:on_fake",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_binary(
    name = "unloading_benchmark",
    testonly = True,
    srcs = ["unloading_benchmark.cc"],
    tags = ["benchmark"],
    deps = [
        ":runtime",
        "//stream_executor:blas",
        "//stream_executor:event",
        "//stream_executor:executor",
        "//stream_executor:matrix",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/testing:heap_bytes",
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
        "//stream_executor:status_macros",
        "//stream_executor/cuda:activation",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:on_gpu",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "race_checking",
    srcs = ["race_checking.cc"],
    hdrs = ["race_checking.h"],
    deps = [
        "//stream_executor:platform",
        "//stream_executor/checker",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/container:flat_hash_map",
    ],
)
