load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")

package(
    default_testonly = True,
    default_visibility = ["//:internal"],
)

cc_library(
    name = "collective_values",
    srcs = ["collective_values.cc"],
    hdrs = ["collective_values.h"],
    deps = [
        ":status_matchers",
        "//stream_executor:buffer",
        "//stream_executor:collectives",
        "//stream_executor:collectives_options",
        "//stream_executor:device_memory",
        "//stream_executor:float16",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "collectives_fixture",
    srcs = ["collectives_fixture.cc"],
    hdrs = ["collectives_fixture.h"],
    deps = [
        ":status_matchers",
        "//stream_executor:buffer",
        "//stream_executor:collectives",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:stream",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "device_fixture",
    srcs = ["device_fixture.cc"],
    hdrs = ["device_fixture.h"],
    deps = [
        ":status_matchers",
        "//stream_executor:buffer",
        "//stream_executor:device_memory",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:platform",
        "//stream_executor:stream",
        "//stream_executor/checker",
        "//stream_executor/checker:no_findings",
        "//stream_executor/conformance:platform_hook",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "fake_fixture",
    hdrs = ["fake_fixture.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":status_matchers",
        "//stream_executor:executor",
        "//stream_executor:stream",
        "//stream_executor/cuda/fake",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "gate",
    srcs = ["gate.cc"],
    hdrs = ["gate.h"],
    deps = [
        ":status_matchers",
        "//stream_executor:stream",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "status_matchers",
    srcs = ["status_matchers.cc"],
    hdrs = ["status_matchers.h"],
    deps = [
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "on_fake",
    srcs = ["on_fake.cc"],
    deps = [
        ":status_matchers",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/conformance:kernels",
        "//stream_executor/conformance:platform_hook",
        "//stream_executor/cuda/fake",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

cc_library(
    name = "on_gpu",
    srcs = ["on_gpu.cc"],
    deps = [
        "//stream_executor:platform",
        "//stream_executor:platform_manager",
        "//stream_executor:status_macros",
        "//stream_executor/builtins",
        "//stream_executor/conformance:platform_hook",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

cc_library(
    name = "on_host",
    srcs = ["on_host.cc"],
    deps = [
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/conformance:platform_hook",
        "//stream_executor/host",
        "//stream_executor/host/blas",
        "@abseil-cpp//absl/status:statusor",
    ],
    alwayslink = True,
)

cc_library(
    name = "log_capture",
    hdrs = ["log_capture.h"],
    deps = [
        "@abseil-cpp//absl/log:log_entry",
        "@abseil-cpp//absl/log:log_sink",
        "@abseil-cpp//absl/log:log_sink_registry",
    ],
)

cc_library(
    name = "scratch_file",
    hdrs = ["scratch_file.h"],
    deps = [
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "heap_bytes",
    hdrs = ["heap_bytes.h"],
)

cc_library(
    name = "own_process",
    hdrs = ["own_process.h"],
    deps = [
        "@abseil-cpp//absl/functional:function_ref",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "every_wait",
    srcs = ["every_wait.cc"],
    hdrs = ["every_wait.h"],
    deps = [
        ":status_matchers",
        "//stream_executor:buffer",
        "//stream_executor:event",
        "//stream_executor:executor",
        "//stream_executor:graph",
        "//stream_executor:stream",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)

cc_library(
    name = "reset_context",
    hdrs = ["reset_context.h"],
    deps = [
        "//stream_executor:executor",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:driver",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
    ],
)
