load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin", "gpu_test")
load("//third_party/cuda:nvcc.bzl", "nvcc_compile")
load("//tools:embed.bzl", "cc_embed")
load("//tools/fuzz:defs.bzl", "fuzz_test")

package(default_visibility = ["//:internal"])

cc_library(
    name = "cuda",
    srcs = ["cuda_platform.cc"],
    hdrs = ["cuda_platform.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":driver",
        ":driver_problem",
        ":platform_backend",
        "//stream_executor:platform",
    ],
)

cc_library(
    name = "activation",
    srcs = ["activation.cc"],
    hdrs = ["activation.h"],
    target_compatible_with = REQUIRES_CUDA,
    visibility = ["//visibility:public"],
    deps = [
        ":context",
        ":cuda_executor",
        ":driver",
        "//stream_executor:executor",
        "//stream_executor:source_location",
        "//stream_executor:status_macros",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_library(
    name = "cuda_executor",
    srcs = ["cuda_executor.cc"],
    hdrs = ["cuda_executor.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":context",
        "//stream_executor:executor",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "call",
    hdrs = ["call.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":activation",
        ":context",
        ":driver",
        ":insist",
        ":relaxed_scope",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "context",
    srcs = ["context.cc"],
    hdrs = ["context.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":driver",
        ":insist",
        "//stream_executor:backend",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor/internal:unique_id",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "cuda_memory_pools",
    srcs = ["cuda_memory_pools.cc"],
    hdrs = ["cuda_memory_pools.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":driver",
        ":insist",
        ":memory_request",
        ":relaxed_scope",
        "//stream_executor:backend",
        "//stream_executor:status_macros",
        "//stream_executor/internal:mutex",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "cuda_module",
    srcs = ["cuda_module.cc"],
    hdrs = ["cuda_module.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":driver",
        ":image",
        ":insist",
        "//stream_executor:backend",
        "//stream_executor:host_function",
        "//stream_executor:status_macros",
        "//stream_executor/internal:health",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "cuda_stream",
    srcs = ["cuda_stream.cc"],
    hdrs = ["cuda_stream.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":cuda_graph",
        ":cuda_module",
        ":driver",
        ":fatal_errors",
        ":fill",
        ":insist",
        ":relaxed_scope",
        "//stream_executor:backend",
        "//stream_executor:launch_config",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor/host:host_memory",
        "//stream_executor/internal:health",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "cuda_virtual_memory",
    srcs = ["cuda_virtual_memory.cc"],
    hdrs = ["cuda_virtual_memory.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":activation",
        ":call",
        ":context",
        ":driver",
        ":insist",
        ":memory_request",
        "//stream_executor:status_macros",
        "//stream_executor:virtual_memory",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:health",
        "//stream_executor/internal:mutex",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/log:absl_log",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "driver",
    srcs = ["driver.cc"],
    hdrs = ["driver.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":driver_problem",
        ":fatal_errors",
        ":installation",
        "//stream_executor:backend",
        "//stream_executor:status_macros",
        "//stream_executor/internal:shared_library",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "executor_backend",
    srcs = ["executor_backend.cc"],
    hdrs = ["executor_backend.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":cuda_memory_pools",
        ":cuda_module",
        ":cuda_stream",
        ":cuda_virtual_memory",
        ":driver",
        ":memory_request",
        ":nvtx",
        ":relaxed_scope",
        "//stream_executor:backend",
        "//stream_executor:device_description",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream_options",
        "//stream_executor:virtual_memory",
        "//stream_executor/cuda/copy:pageable_copier",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "fill",
    srcs = ["fill.cc"],
    hdrs = ["fill.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":driver",
        "//stream_executor:status_macros",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "image",
    srcs = ["image.cc"],
    hdrs = ["image.h"],
    deps = [
        "@abseil-cpp//absl/numeric:int128",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "memory_request",
    hdrs = ["memory_request.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "nvtx",
    srcs = ["nvtx.cc"],
    hdrs = ["nvtx.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//third_party/cuda:headers",
        "//third_party/cuda:nvtx",
    ],
)

cc_library(
    name = "platform_backend",
    srcs = ["platform_backend.cc"],
    hdrs = ["platform_backend.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":context",
        ":driver",
        ":executor_backend",
        "//stream_executor:backend",
        "//stream_executor:blas_backend",
        "//stream_executor:collectives_backend",
        "//stream_executor:device_description",
        "//stream_executor:status_macros",
        "//stream_executor/internal:mutex",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "rdma_capable",
    testonly = True,
    hdrs = ["rdma_capable.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":driver",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "relaxed_scope",
    hdrs = ["relaxed_scope.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":activation",
        ":context",
        ":driver",
        ":insist",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
    ],
)

cuda_fatbin(
    name = "test_fatbin",
    testonly = True,
    srcs = ["test_kernels.cu"],
    function = "sluice::cuda::TestFatbin",
)

nvcc_compile(
    name = "test_cubin_image",
    testonly = True,
    srcs = ["test_kernels.cu"],
    format = "cubin",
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
)

cc_embed(
    name = "test_ptx",
    testonly = True,
    src = ":test_ptx_image",
    function = "sluice::cuda::TestPtx",
)

cc_test(
    name = "activation_test",
    size = "small",
    srcs = ["activation_test.cc"],
    tags = ["fake"],
    deps = [
        ":activation",
        "//stream_executor/host",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:log_capture",
        "//stream_executor/testing:reset_context",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

gpu_test(
    name = "cuda_gpu_test",
    srcs = ["cuda_gpu_test.cc"],
    deps = [
        ":activation",
        ":context",
        ":driver",
        ":graph_cases",
        ":rdma_capable",
        ":test_cubin",
        ":test_fatbin",
        ":test_ptx",
        "//stream_executor:graph",
        "//stream_executor:virtual_memory",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:on_gpu",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "cuda_memory_pools_test",
    size = "small",
    srcs = ["cuda_memory_pools_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor:device_memory",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "cuda_virtual_memory_test",
    size = "small",
    srcs = ["cuda_virtual_memory_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":activation",
        ":rdma_capable",
        ":test_fatbin",
        "//stream_executor:device_memory",
        "//stream_executor:virtual_memory",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "driver_test",
    size = "small",
    srcs = ["driver_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":driver",
        ":test_fatbin",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "executor_backend_test",
    size = "small",
    srcs = ["executor_backend_test.cc"],
    tags = ["fake"],
    deps = [
        ":test_fatbin",
        "//stream_executor/host",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "image_test",
    size = "small",
    srcs = ["image_test.cc"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":image",
        ":test_cubin",
        ":test_fatbin",
        ":test_ptx",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_binary(
    name = "libnvtx_recorder.so",
    testonly = True,
    srcs = ["nvtx_recorder.cc"],
    linkshared = True,
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//third_party/cuda:nvtx",
        "@abseil-cpp//absl/base:no_destructor",
    ],
)

cc_test(
    name = "nvtx_test",
    size = "small",
    srcs = ["nvtx_test.cc"],
    data = [":libnvtx_recorder.so"],
    env = {"NVTX_INJECTION64_PATH": "$(rootpath :libnvtx_recorder.so)"},
    tags = ["fake"],
    deps = [
        "//stream_executor:scoped_annotation",
        "//stream_executor/host",
        "//stream_executor/internal:shared_library",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:str_format",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "public_headers_test",
    size = "small",
    srcs = ["public_headers_test.cc"],
    deps = [
        ":activation",
        ":cuda",
        ":cuda_executor",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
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
        ":context",
        ":cuda_executor",
        ":driver",
        ":test_fatbin",
        "//stream_executor:graph",
        "//stream_executor:platform_manager",
        "//stream_executor:scoped_annotation",
        "//stream_executor:status_macros",
        "//stream_executor/builtins",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
        "@google_benchmark//:benchmark",
    ],
)

cc_library(
    name = "cuda_graph",
    srcs = ["cuda_graph.cc"],
    hdrs = ["cuda_graph.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":driver",
        ":insist",
        ":relaxed_scope",
        "//stream_executor:backend",
        "//stream_executor:status_macros",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "graph_cases",
    testonly = True,
    srcs = ["graph_cases.cc"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":call",
        ":context",
        ":driver",
        "//stream_executor:graph",
        "//stream_executor:status_macros",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

cc_test(
    name = "graph_fake_test",
    size = "small",
    tags = ["fake"],
    deps = [
        ":graph_cases",
        "//stream_executor/testing:on_fake",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "graph_failure_test",
    size = "small",
    srcs = ["graph_failure_test.cc"],
    tags = ["fake"],
    deps = [
        ":call",
        ":context",
        ":driver",
        "//stream_executor:graph",
        "//stream_executor:status_macros",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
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

cc_library(
    name = "installation",
    srcs = ["installation.cc"],
    hdrs = ["installation.h"],
    linkopts = ["-ldl"],
    deps = [
        ":driver_problem",
        "//stream_executor/internal:quote",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "fatal_errors",
    hdrs = ["fatal_errors.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//third_party/cuda:headers",
    ],
)

cc_library(
    name = "insist",
    hdrs = ["insist.h"],
    deps = [
        "//stream_executor/internal:health",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status",
    ],
)

cc_binary(
    name = "libold_driver.so.470.82",
    testonly = True,
    srcs = ["old_driver.cc"],
    linkshared = True,
)

cc_test(
    name = "driver_problem_test",
    size = "small",
    srcs = ["driver_problem_test.cc"],
    data = [":libold_driver.so.470.82"],
    tags = ["fake"],
    deps = [
        ":driver",
        ":driver_problem",
        ":installation",
        ":test_fatbin",
        ":test_ptx",
        "//stream_executor:blas",
        "//stream_executor:status_macros",
        "//stream_executor/cuda/fake",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)
