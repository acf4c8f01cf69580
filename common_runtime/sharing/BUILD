load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

sluice_library(
    name = "sharing",
    srcs = [
        "exporter.cc",
        "manifest.cc",
        "manifest.h",
        "shared_event.cc",
        "shared_memory.cc",
    ],
    hdrs = [
        "exporter.h",
        "shared_event.h",
        "shared_memory.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":exchange",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator/paged",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library",
        "//stream_executor/library:first_party",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_library(
    name = "exchange",
    srcs = [
        "descriptor_exchange.cc",
        "page_exchange.cc",
        "uninherited_descriptor.cc",
    ],
    hdrs = [
        "descriptor_exchange.h",
        "page_exchange.h",
        "uninherited_descriptor.h",
    ],
    visibility = ["//:internal"],
    deps = [
        "//common_runtime/allocator/paged",
        "//stream_executor",
        "//stream_executor/base",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_library(
    name = "sharing_cases",
    testonly = True,
    srcs = ["sharing_test.cc"],
    deps = [
        ":sharing",
        "//common_runtime/allocator:allocator_fixture",
        "//common_runtime/allocator:memory_pool",
        "//stream_executor",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "sharing_tests",
    cases = ":sharing_cases",
    real_cases = [":two_processes_cases"],
)

sluice_test(
    name = "descriptor_exchange_test",
    srcs = ["descriptor_exchange_test.cc"],
    deps = [
        ":exchange",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

# Each case starts this program again, as the owner. The fake's memory cannot leave its process.
sluice_library(
    name = "two_processes_cases",
    testonly = True,
    srcs = ["two_processes_test.cc"],
    deps = [
        ":sharing",
        "//common_runtime/allocator:memory_pool",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/testing",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

cc_binary(
    name = "elastic_benchmark",
    testonly = True,
    srcs = ["elastic_benchmark.cc"],
    tags = ["benchmark"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":sharing",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator:pinned_allocator",
        "//stream_executor",
        "//stream_executor/builtins",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:driver",
        "//stream_executor/testing:targets",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)
