load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "gpu_test")

package(default_visibility = ["//stream_executor/cuda:__subpackages__"])

cc_library(
    name = "pageable_copier",
    srcs = ["pageable_copier.cc"],
    hdrs = ["pageable_copier.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":affinity",
        ":lane_pool",
        ":staging_options",
        ":transfer",
        "//stream_executor:backend",
        "//stream_executor:status_macros",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:driver",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "affinity",
    hdrs = ["affinity.h"],
)

cc_library(
    name = "lane",
    srcs = ["lane.cc"],
    hdrs = ["lane.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":affinity",
        ":staging_options",
        ":transfer",
        ":uncached_copy",
        "//stream_executor:backend",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:insist",
        "//stream_executor/cuda:relaxed_scope",
        "//stream_executor/host:work_queue",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "lane_pool",
    srcs = ["lane_pool.cc"],
    hdrs = ["lane_pool.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":lane",
        ":staging_options",
        "//stream_executor/cuda:context",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "staging_options",
    hdrs = ["staging_options.h"],
)

cc_library(
    name = "transfer",
    hdrs = ["transfer.h"],
    deps = ["//stream_executor:backend"],
)

cc_library(
    name = "uncached_copy",
    srcs = ["uncached_copy.cc"],
    hdrs = ["uncached_copy.h"],
)

cc_library(
    name = "test_copier",
    testonly = True,
    hdrs = ["test_copier.h"],
    deps = [
        ":pageable_copier",
        ":staging_options",
        "//stream_executor:device_memory",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/cuda:context",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "pageable_copy_cases",
    testonly = True,
    srcs = ["pageable_copy_cases.cc"],
    deps = [
        ":lane_pool",
        ":staging_options",
        ":test_copier",
        "//common_runtime/allocator:async_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:memory_kind",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

cc_library(
    name = "registered_memory_cases",
    testonly = True,
    srcs = ["registered_memory_cases.cc"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":test_copier",
        "//stream_executor/cuda:activation",
        "//stream_executor/internal:shared_library",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

cc_test(
    name = "pageable_copy_fake_test",
    size = "small",
    tags = ["fake"],
    deps = [
        ":pageable_copy_cases",
        "//stream_executor/testing:on_fake",
        "@googletest//:gtest_main",
    ],
)

gpu_test(
    name = "pageable_copy_gpu_test",
    deps = [
        ":pageable_copy_cases",
        ":registered_memory_cases",
        "//stream_executor/testing:on_gpu",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "pageable_copier_test",
    size = "medium",
    srcs = ["pageable_copier_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":affinity",
        ":pageable_copier",
        ":staging_options",
        ":test_copier",
        "//stream_executor:buffer",
        "//stream_executor/cuda:activation",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "uncached_copy_test",
    size = "small",
    srcs = ["uncached_copy_test.cc"],
    deps = [
        ":uncached_copy",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
