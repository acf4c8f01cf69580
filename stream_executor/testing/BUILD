load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

package(
    default_testonly = True,
    default_visibility = ["//:internal"],
)

sluice_library(
    name = "testing",
    srcs = [
        "collective_values.cc",
        "collectives_fixture.cc",
        "every_wait.cc",
        "gate.cc",
        "status_matchers.cc",
    ],
    hdrs = [
        "collective_values.h",
        "collectives_fixture.h",
        "every_wait.h",
        "gate.h",
        "heap_bytes.h",
        "log_capture.h",
        "own_process.h",
        "sanitizers.h",
        "scratch_file.h",
        "status_matchers.h",
    ],
    deps = [
        "//stream_executor",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:log_entry",
        "@abseil-cpp//absl/log:log_sink",
        "@abseil-cpp//absl/log:log_sink_registry",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
)

sluice_library(
    name = "fake_fixture",
    hdrs = ["fake_fixture.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":testing",
        "//stream_executor",
        "//stream_executor/cuda/fake",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
    ],
)

sluice_library(
    name = "reset_context",
    hdrs = ["reset_context.h"],
    deps = [
        "//stream_executor",
        "//stream_executor/cuda:driver",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
    ],
)

# Benchmarks are not test-only.
sluice_library(
    name = "targets",
    testonly = False,
    hdrs = ["targets.h"],
)

sluice_test(
    name = "targets_test",
    srcs = ["targets_test.cc"],
    deps = [":targets"],
)
