# The public CUDA headers, and the driver layer: the table of functions, contexts and scopes. The
# folders below build on these.

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin")
load("//third_party/cuda:nvcc.bzl", "nvcc_compile")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")
load("//tools:embed.bzl", "cc_embed")
load("//tools/fuzz:defs.bzl", "fuzz_test")

package(default_visibility = ["//:internal"])

sluice_library(
    name = "cuda",
    hdrs = ["cuda_platform.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor",
        "//stream_executor/cuda/backend",  # keep
    ],
)

# The same header, for the target that implements it.
sluice_library(
    name = "platform_header",
    hdrs = ["cuda_platform.h"],
    visibility = ["//stream_executor/cuda/backend:__pkg__"],
    deps = [
        "//stream_executor",
    ],
)

sluice_library(
    name = "activation",
    srcs = ["activation.cc"],
    hdrs = ["activation.h"],
    target_compatible_with = REQUIRES_CUDA,
    visibility = ["//visibility:public"],
    deps = [
        ":cuda_executor",
        ":driver",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sluice_library(
    name = "cuda_executor",
    srcs = ["cuda_executor.cc"],
    hdrs = ["cuda_executor.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":driver",
        "//stream_executor",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "native_floats",
    hdrs = ["native_floats.h"],
    target_compatible_with = REQUIRES_CUDA,
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor",
        "//third_party/cuda:headers",
    ],
)

cuda_fatbin(
    name = "native_floats_test_fatbin",
    testonly = True,
    srcs = ["native_floats_test_kernels.cu"],
    function = "sluice::cuda::NativeFloatsTestFatbin",
    deps = [":native_floats"],
)

# It is part of backend:cuda_gpu_test.
sluice_library(
    name = "native_floats_gpu_cases",
    testonly = True,
    srcs = ["native_floats_gpu_test.cc"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":native_floats_test_fatbin",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

sluice_library(
    name = "call",
    hdrs = ["call.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":activation",
        ":driver",
        "//stream_executor/library",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "driver",
    srcs = [
        "context.cc",
        "driver.cc",
    ],
    hdrs = [
        "cleanup.h",
        "context.h",
        "driver.h",
        "fatal_errors.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":driver_problem",
        ":installation",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/library",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cuda_fatbin(
    name = "test_fatbin",
    testonly = True,
    srcs = ["test_kernels.cu"],
    function = "sluice::cuda::TestFatbin",
    deps = ["//stream_executor"],
)

nvcc_compile(
    name = "test_cubin_image",
    testonly = True,
    srcs = ["test_kernels.cu"],
    format = "cubin",
    deps = ["//stream_executor"],
)

cc_embed(
    name = "test_cubin",
    testonly = True,
    src = ":test_cubin_image",
    function = "sluice::cuda::TestCubin",
)

nvcc_compile(
    name = "test_ptx_image",
    testonly = True,
    srcs = ["test_kernels.cu"],
    format = "ptx",
    deps = ["//stream_executor"],
)

cc_embed(
    name = "test_ptx",
    testonly = True,
    src = ":test_ptx_image",
    function = "sluice::cuda::TestPtx",
)

sluice_test(
    name = "driver_test",
    srcs = [
        "activation_test.cc",
        "driver_problem_test.cc",
        "driver_test.cc",
        "native_floats_test.cc",
    ],
    data = [":libold_driver.so.470.82"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":activation",
        ":driver",
        ":driver_problem",
        ":installation",
        ":native_floats",
        ":test_fatbin",
        ":test_ptx",
        "//stream_executor",
        "//stream_executor/cuda/fake",
        "//stream_executor/host",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:reset_context",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

# It checks that no cuda.h is included, so it shares its translation unit with no other test.
sluice_test(
    name = "cuda_platform_test",
    srcs = ["cuda_platform_test.cc"],
    tags = ["notsan"],
    deps = [
        ":activation",
        ":cuda",
        ":cuda_executor",
        "//stream_executor",
        "//stream_executor/builtins",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
    ],
)

cc_binary(
    name = "overhead_benchmark",
    testonly = True,
    srcs = ["overhead_benchmark.cc"],
    tags = ["benchmark"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":activation",
        ":cuda_executor",
        ":driver",
        ":test_fatbin",
        "//stream_executor",
        "//stream_executor/builtins",
        "//stream_executor/testing:targets",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@google_benchmark//:benchmark",
    ],
)

sluice_library(
    name = "driver_problem",
    srcs = ["driver_problem.cc"],
    hdrs = ["driver_problem.h"],
    visibility = ["//visibility:public"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

fuzz_test(
    name = "version_number_fuzzer",
    runs = 10000,
    seeds = [
        "580.95.05",
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.95.05  Tue Sep 23 10:11:16 UTC 2025",
    ],
    deps = [
        ":installation",
        "//tools/fuzz:target",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

sluice_library(
    name = "installation",
    srcs = ["installation.cc"],
    hdrs = ["installation.h"],
    linkopts = ["-ldl"],
    deps = [
        ":driver_problem",
        "//stream_executor/base",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_binary(
    name = "libold_driver.so.470.82",
    testonly = True,
    srcs = ["test_old_driver.cc"],
    linkshared = True,
)
