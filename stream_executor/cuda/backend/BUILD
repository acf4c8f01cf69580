# The CUDA back end: backend.h's interfaces, over the driver layer in the folder above.

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin", "gpu_test")
load("//third_party/cuda:nvcc.bzl", "nvcc_compile")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")
load("//tools:embed.bzl", "cc_embed")

package(default_visibility = ["//:internal"])

sluice_library(
    name = "backend",
    srcs = [
        "cuda_graph.cc",
        "cuda_kernel.cc",
        "cuda_memory_pools.cc",
        "cuda_module.cc",
        "cuda_stream.cc",
        "cuda_virtual_memory.cc",
        "executor_backend.cc",
        "image.cc",
        "nvtx.cc",
        "pinned_memory.cc",
        "platform_backend.cc",
        "transfers.cc",
    ],
    hdrs = [
        "cuda_graph.h",
        "cuda_kernel.h",
        "cuda_memory_pools.h",
        "cuda_module.h",
        "cuda_stream.h",
        "cuda_virtual_memory.h",
        "executor_backend.h",
        "image.h",
        "memory_request.h",
        "nvtx.h",
        "pinned_memory.h",
        "platform_backend.h",
        "transfers.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":transfer_arguments",
        ":transfer_fatbin",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda:platform_header",
        "//stream_executor/cuda/copy",
        "//stream_executor/host:implementation",
        "//third_party/cuda:headers",
        "//third_party/cuda:nvtx",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_library(
    name = "transfer_arguments",
    hdrs = ["transfer_arguments.h"],
)

cuda_fatbin(
    name = "transfer_fatbin",
    srcs = ["transfer_kernels.cu"],
    function = "sluice::cuda::TransferFatbin",
    deps = [":transfer_arguments"],
)

sluice_library(
    name = "feature_kernels",
    testonly = True,
    hdrs = ["feature_kernels.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor",
        "//third_party/cuda:headers",
    ],
)

cuda_fatbin(
    name = "feature_fatbin",
    testonly = True,
    srcs = ["feature_kernels.cu"],
    function = "sluice::cuda::FeatureFatbin",
    deps = [":feature_kernels"],
)

nvcc_compile(
    name = "feature_ptx_image",
    testonly = True,
    srcs = ["feature_kernels.cu"],
    format = "ptx",
    deps = [":feature_kernels"],
)

cc_embed(
    name = "feature_ptx",
    testonly = True,
    src = ":feature_ptx_image",
    function = "sluice::cuda::FeaturePtx",
)

gpu_test(
    name = "cuda_gpu_test",
    srcs = [
        "cuda_gpu_test.cc",
        "cuda_graph_test.cc",
        "kernel_gpu_test.cc",
        "test_support.h",
        "transfers_test.cc",
    ],
    deps = [
        ":backend",
        ":feature_fatbin",
        ":feature_kernels",
        ":feature_ptx",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:on_gpu",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda:native_floats_gpu_cases",
        "//stream_executor/cuda:test_cubin",
        "//stream_executor/cuda:test_fatbin",
        "//stream_executor/cuda:test_ptx",
        "//stream_executor/library",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_binary(
    name = "libnvtx_tool.so",
    testonly = True,
    srcs = ["test_nvtx_tool.cc"],
    linkshared = True,
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//third_party/cuda:nvtx",
        "@abseil-cpp//absl/base:no_destructor",
    ],
)

# NVTX loads a profiler once in a process, so this test has its own.
sluice_test(
    name = "nvtx_test",
    srcs = ["nvtx_test.cc"],
    data = [":libnvtx_tool.so"],
    env = {"NVTX_INJECTION64_PATH": "$(rootpath :libnvtx_tool.so)"},
    tags = ["fake"],
    deps = [
        "//stream_executor",
        "//stream_executor/host",
        "//stream_executor/library",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

sluice_test(
    name = "backend_test",
    srcs = [
        "cuda_graph_test.cc",
        "cuda_memory_pools_test.cc",
        "cuda_virtual_memory_test.cc",
        "executor_backend_test.cc",
        "graph_failure_test.cc",
        "image_test.cc",
        "test_support.h",
        "transfers_test.cc",
    ],
    tags = [
        "fake",
        "races",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":backend",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:on_fake",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda:test_cubin",
        "//stream_executor/cuda:test_fatbin",
        "//stream_executor/cuda:test_ptx",
        "//stream_executor/cuda/fake",
        "//stream_executor/host",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
