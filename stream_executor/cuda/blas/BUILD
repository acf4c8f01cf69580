load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("@sluice_cuda//:toolkit.bzl", "LIBRARY_DIR")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin", "gpu_test")

package(default_visibility = ["//:internal"])

cc_library(
    name = "blas",
    srcs = ["cublas.cc"],
    hdrs = [
        "cublas.h",
        "cublas_handle.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":cublas_handle",
        ":cublas_library",
        ":cublas_plugin",
        "//stream_executor:blas",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:fork",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "cublas_handle",
    hdrs = ["cublas_handle.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "cublas_library",
    srcs = ["cublas_library.cc"],
    hdrs = ["cublas_library.h"],
    local_defines = ["SLUICE_CUDA_LIBRARY_DIR='\"{}\"'".format(LIBRARY_DIR)],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor:data_type",
        "//stream_executor:status_macros",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:shared_library",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "cublas_plugin",
    srcs = ["cublas_plugin.cc"],
    hdrs = ["cublas_plugin.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":bound_handle",
        ":classic_routines",
        ":cublas_handle",
        ":cublas_library",
        ":gemm_runner",
        ":helper_kernels",
        ":stream_kit",
        ":stream_states",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/cuda/blas/routing:route",
        "//stream_executor/internal:device",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = ["kernels.cu"],
    function = "sluice::cuda::BlasKernelsFatbin",
    deps = [":kernel_arguments"],
)

gpu_test(
    name = "cublas_gpu_test",
    srcs = ["cublas_gpu_test.cc"],
    deps = [
        ":blas",
        ":cublas_plugin",
        "//stream_executor:graph",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/blas/routing:route",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:on_gpu",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "cublas_test",
    size = "small",
    srcs = ["cublas_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":blas",
        ":cublas_library",
        ":cublas_plugin",
        ":plan_cache",
        ":scratch_source",
        "//stream_executor:status_macros",
        "//stream_executor/cuda",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/cuda/blas/routing:route",
        "//stream_executor/host",
        "//stream_executor/host/blas",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "bound_handle",
    srcs = ["bound_handle.cc"],
    hdrs = ["bound_handle.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":cublas_handle",
        ":cublas_library",
        ":memory_recovery",
        ":scratch_source",
        ":shared_handle",
        "//stream_executor:allocator",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:driver",
        "//stream_executor/internal:device",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:timeline",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "classic_routines",
    srcs = ["classic_routines.cc"],
    hdrs = ["classic_routines.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":bound_handle",
        ":cublas_enums",
        ":cublas_library",
        ":memory_recovery",
        ":stream_kit",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:status_macros",
        "//stream_executor/internal/blas:elements",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "cublas_enums",
    hdrs = ["cublas_enums.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//third_party/cuda:headers",
    ],
)

cc_library(
    name = "gemm_runner",
    srcs = ["gemm_runner.cc"],
    hdrs = ["gemm_runner.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":bound_handle",
        ":classic_routines",
        ":matmul_plan",
        ":memory_recovery",
        ":scratch_source",
        ":stream_kit",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:status_macros",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda/blas/routing:cost",
        "//stream_executor/cuda/blas/routing:geometry",
        "//stream_executor/cuda/blas/routing:route",
        "//stream_executor/cuda/blas/routing:splitting",
        "//stream_executor/cuda/blas/routing:staging",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "helper_kernels",
    srcs = ["helper_kernels.cc"],
    hdrs = ["helper_kernels.h"],
    deps = [
        ":kernel_arguments",
        ":kernels_fatbin",
        "//stream_executor:backend",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:executor",
        "//stream_executor:launch_config",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/cuda/blas/routing:repack",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:reclaimer",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "kernel_arguments",
    hdrs = ["kernel_arguments.h"],
    deps = [
        "//stream_executor:data_type",
        "//stream_executor/cuda/blas/routing:repack",
    ],
)

cc_library(
    name = "matmul_plan",
    srcs = ["matmul_plan.cc"],
    hdrs = ["matmul_plan.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":bound_handle",
        ":cublas_enums",
        ":cublas_library",
        "//stream_executor:blas_backend",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:status_macros",
        "//stream_executor/cuda:insist",
        "//stream_executor/cuda/blas/routing:geometry",
        "//stream_executor/internal/blas:elements",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "memory_recovery",
    srcs = ["memory_recovery.cc"],
    hdrs = ["memory_recovery.h"],
    deps = [
        "//stream_executor:allocator",
        "//stream_executor:device_description",
        "//stream_executor:executor",
        "//stream_executor/internal:device",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "plan_cache",
    srcs = ["plan_cache.cc"],
    hdrs = ["plan_cache.h"],
    deps = [
        ":bound_handle",
        ":cublas_library",
        ":matmul_plan",
        "//stream_executor:blas_backend",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "scratch_source",
    srcs = ["scratch_source.cc"],
    hdrs = ["scratch_source.h"],
    deps = [
        "//stream_executor:allocator",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:memory_kind",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:capture",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "shared_handle",
    srcs = ["shared_handle.cc"],
    hdrs = ["shared_handle.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":cublas_library",
        "//stream_executor:executor",
        "//stream_executor:status_macros",
        "//stream_executor/cuda:context",
        "//stream_executor/cuda:insist",
        "//stream_executor/cuda:relaxed_scope",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:reclaimer",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "stream_states",
    srcs = ["stream_states.cc"],
    hdrs = ["stream_states.h"],
    deps = [
        ":bound_handle",
        ":stream_kit",
        "//stream_executor:observer",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/internal:caches",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
    ],
)

cc_library(
    name = "stream_kit",
    srcs = ["stream_kit.cc"],
    hdrs = ["stream_kit.h"],
    deps = [
        ":bound_handle",
        ":cublas_library",
        ":helper_kernels",
        ":memory_recovery",
        ":plan_cache",
        ":scratch_source",
        "//stream_executor:blas_backend",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "repair_cases",
    testonly = True,
    srcs = ["repair_cases.cc"],
    deps = [
        ":cublas_plugin",
        "//common_runtime/allocator:guard_allocator",
        "//common_runtime/allocator:nan_reset_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:blas",
        "//stream_executor/conformance:blas_fixture",
        "//stream_executor/cuda/blas/routing:route",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

cc_test(
    name = "blas_repair_fake_test",
    size = "medium",
    tags = ["fake"],
    deps = [
        ":repair_cases",
        "//stream_executor/testing:on_fake",
        "@googletest//:gtest_main",
    ],
)

gpu_test(
    name = "blas_repair_gpu_test",
    deps = [
        ":repair_cases",
        "//stream_executor/testing:on_gpu",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "memory_cases",
    testonly = True,
    srcs = ["memory_cases.cc"],
    deps = [
        "//common_runtime/allocator:budget_allocator",
        "//common_runtime/allocator:nan_reset_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor:allocator",
        "//stream_executor:allocator_adaptor",
        "//stream_executor:blas",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor:stream_point",
        "//stream_executor/testing:device_fixture",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

cc_test(
    name = "blas_memory_fake_test",
    size = "small",
    tags = ["fake"],
    deps = [
        ":memory_cases",
        "//stream_executor/testing:on_fake",
        "@googletest//:gtest_main",
    ],
)

gpu_test(
    name = "blas_memory_gpu_test",
    deps = [
        ":memory_cases",
        "//stream_executor/testing:on_gpu",
        "@googletest//:gtest_main",
    ],
)
