load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("@sluice_cuda//:toolkit.bzl", "LIBRARY_DIR")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "gpu_test")

cc_library(
    name = "collectives",
    srcs = ["nccl.cc"],
    hdrs = ["nccl.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":nccl_library",
        ":nccl_plugin",
        "//stream_executor:platform",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "comm_handle",
    srcs = ["comm_handle.cc"],
    hdrs = ["comm_handle.h"],
    deps = [
        ":issue_call",
        ":nccl_abi",
        ":nccl_library",
        "//stream_executor:collectives_backend",
        "//stream_executor:status_macros",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "issue_call",
    srcs = ["issue_call.cc"],
    hdrs = ["issue_call.h"],
    deps = [
        ":nccl_abi",
        ":nccl_library",
        "//stream_executor:collectives_backend",
        "//stream_executor:collectives_options",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "nccl_abi",
    hdrs = ["nccl_abi.h"],
)

cc_library(
    name = "nccl_communicator",
    srcs = ["nccl_communicator.cc"],
    hdrs = ["nccl_communicator.h"],
    deps = [
        ":comm_handle",
        ":nccl_abi",
        ":nccl_library",
        ":process_exit",
        ":watchdog",
        "//stream_executor:collectives_backend",
        "//stream_executor:collectives_options",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:relaxed_scope",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:device",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "nccl_library",
    srcs = ["nccl_library.cc"],
    hdrs = ["nccl_library.h"],
    local_defines = ["SLUICE_CUDA_LIBRARY_DIR='\"{}\"'".format(LIBRARY_DIR)],
    target_compatible_with = REQUIRES_CUDA,
    visibility = ["//tools/cli/doctor:__pkg__"],
    deps = [
        ":nccl_abi",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:shared_library",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "nccl_plugin",
    srcs = ["nccl_plugin.cc"],
    hdrs = ["nccl_plugin.h"],
    deps = [
        ":nccl_abi",
        ":nccl_communicator",
        ":nccl_library",
        "//stream_executor:collectives_backend",
        "//stream_executor:collectives_options",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/cuda:activation",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "pending_operations",
    srcs = ["pending_operations.cc"],
    hdrs = ["pending_operations.h"],
    deps = [
        "//stream_executor:backend",
        "//stream_executor:collectives_backend",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "process_exit",
    srcs = ["process_exit.cc"],
    hdrs = ["process_exit.h"],
    deps = [
        ":watchdog",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "watchdog",
    srcs = ["watchdog.cc"],
    hdrs = ["watchdog.h"],
    deps = [
        ":comm_handle",
        ":nccl_library",
        ":pending_operations",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:driver",
        "//stream_executor/host:work_queue",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal/collectives:first_failure",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "fake_nccl",
    testonly = True,
    srcs = ["fake_nccl.cc"],
    hdrs = ["fake_nccl.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":nccl_abi",
        "//stream_executor:collectives_backend",
        "//stream_executor:collectives_options",
        "//stream_executor/cuda/fake",
        "//stream_executor/host/collectives:group",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:mutex",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
)

cc_test(
    name = "nccl_test",
    size = "small",
    srcs = ["nccl_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":collectives",
        ":fake_nccl",
        ":nccl_abi",
        ":nccl_library",
        ":nccl_plugin",
        "//stream_executor:collectives",
        "//stream_executor:collectives_options",
        "//stream_executor/cuda/fake",
        "//stream_executor/host",
        "//stream_executor/testing:collective_values",
        "//stream_executor/testing:collectives_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

gpu_test(
    name = "nccl_gpu_test",
    srcs = ["nccl_gpu_test.cc"],
    deps = [
        ":nccl_library",
        "//common_runtime/allocator:async_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:backend",
        "//stream_executor:buffer",
        "//stream_executor:collectives",
        "//stream_executor:collectives_options",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:platform",
        "//stream_executor:platform_manager",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/builtins",
        "//stream_executor/testing:collective_values",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/debugging:leak_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
