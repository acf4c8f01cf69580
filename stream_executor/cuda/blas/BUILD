load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin", "gpu_test")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")

package(default_visibility = ["//:internal"])

sluice_library(
    name = "blas",
    hdrs = [
        "cublas.h",
        "cublas_handle.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":plugin",  # keep
        "//stream_executor",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "plugin",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["kernel_arguments.h"],
    ),
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":kernel_arguments",
        ":kernels_fatbin",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/blas/epilogue",
        "//stream_executor/cuda/blas/realigning:arguments",
        "//stream_executor/cuda/blas/realigning:kernels_fatbin",
        "//stream_executor/cuda/blas/realigning:product",
        "//stream_executor/cuda/blas/routing",
        "//stream_executor/cuda/library",
        "//stream_executor/library",
        "//stream_executor/library:first_party",
        "//stream_executor/library/blas:elements",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/cleanup",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = [
        "kernels.cu",
        "//stream_executor/cuda/blas/epilogue:epilogue.cuh",
    ],
    function = "sluice::cuda::BlasKernelsFatbin",
    deps = [":kernel_arguments"],
)

gpu_test(
    name = "cublas_gpu_test",
    srcs = ["cublas_gpu_test.cc"],
    deps = [
        ":blas",
        ":plugin",
        ":repair_cases",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:on_gpu",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/blas/routing",
        "//stream_executor/testing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

sluice_test(
    name = "cublas_test",
    srcs = ["cublas_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":blas",
        ":plugin",
        "//stream_executor",
        "//stream_executor/cuda",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/cuda/blas/routing",
        "//stream_executor/host",
        "//stream_executor/host/blas",
        "//stream_executor/library",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_library(
    name = "kernel_arguments",
    hdrs = ["kernel_arguments.h"],
    deps = [
        "//stream_executor/cuda/blas/epilogue",
        "//stream_executor/cuda/blas/routing",
    ],
)

sluice_library(
    name = "repair_cases",
    testonly = True,
    srcs = ["repair_test.cc"],
    hdrs = ["realigning_requirement.h"],
    deps = [
        ":plugin",
        "//common_runtime/allocator:guard_allocator",
        "//common_runtime/allocator:nan_reset_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/conformance:blas_fixture",
        "//stream_executor/cuda/blas/routing",
        "//stream_executor/testing",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

sluice_test(
    name = "blas_repair_fake_test",
    size = "medium",
    tags = [
        "fake",
        "races",
    ],
    deps = [
        ":repair_cases",
        "//stream_executor/conformance:on_fake",
    ],
)

sluice_library(
    name = "memory_cases",
    testonly = True,
    srcs = ["memory_test.cc"],
    deps = [
        "//common_runtime/allocator:budget_allocator",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator:nan_reset_allocator",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

sluice_test(
    name = "blas_memory_fake_test",
    tags = [
        "fake",
        "races",
    ],
    deps = [
        ":memory_cases",
        "//stream_executor/conformance:on_fake",
    ],
)

gpu_test(
    name = "blas_memory_gpu_test",
    deps = [
        ":memory_cases",
        "//stream_executor/conformance:on_gpu",
        "@googletest//:gtest_main",
    ],
)
