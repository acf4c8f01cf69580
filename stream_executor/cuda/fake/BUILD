load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA")

package(default_testonly = True)

cc_library(
    name = "fake",
    srcs = ["fake_cuda.cc"],
    hdrs = [
        "fake_cuda.h",
        "fake_cuda_options.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    visibility = ["//visibility:public"],
    deps = [
        ":blas_twins",
        ":call",
        ":fake_cuda_options",
        ":functions",
        ":state",
        "//stream_executor:host_function",
        "//stream_executor:platform",
        "//stream_executor:status_macros",
        "//stream_executor:stream",
        "//stream_executor/cuda:platform_backend",
        "//stream_executor/cuda/blas:cublas_library",
        "//stream_executor/cuda/blas:cublas_plugin",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "call",
    srcs = ["call.cc"],
    hdrs = ["call.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":handle_table",
        ":state",
        "//stream_executor/cuda:fatal_errors",
        "//stream_executor/host:work_queue",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:unique_id",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "fake_cuda_options",
    hdrs = ["fake_cuda_options.h"],
)

cc_library(
    name = "functions",
    srcs = [
        "capture_functions.cc",
        "cublas_functions.cc",
        "cublas_routines.cc",
        "cublaslt_functions.cc",
        "device_functions.cc",
        "graph_functions.cc",
        "memory_functions.cc",
        "module_functions.cc",
        "pointer_functions.cc",
        "pool_functions.cc",
        "stream_functions.cc",
        "virtual_memory_functions.cc",
    ],
    hdrs = ["functions.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":blas_call",
        ":blas_math",
        ":call",
        ":fake_cuda_options",
        ":state",
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor:launch_config",
        "//stream_executor:memory_kind",
        "//stream_executor:virtual_memory",
        "//stream_executor/cuda/blas:cublas_enums",
        "//stream_executor/host:event_record",
        "//stream_executor/host:host_memory",
        "//stream_executor/host:launch_limits",
        "//stream_executor/host:work_queue",
        "//stream_executor/internal:unique_id",
        "//stream_executor/internal/blas:elements",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "handle_table",
    hdrs = ["handle_table.h"],
    deps = ["@abseil-cpp//absl/algorithm:container"],
)

cc_library(
    name = "state",
    srcs = ["state.cc"],
    hdrs = ["state.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":fake_cuda_options",
        ":handle_table",
        "//stream_executor:host_function",
        "//stream_executor:memory_kind",
        "//stream_executor/host:event_record",
        "//stream_executor/host:host_memory",
        "//stream_executor/host:host_virtual_memory",
        "//stream_executor/host:memory_budget",
        "//stream_executor/host:work_queue",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:unique_id",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_test(
    name = "capture_test",
    size = "small",
    srcs = ["capture_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor:memory_kind",
        "//stream_executor/cuda:activation",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "fake_cuda_test",
    size = "small",
    srcs = ["fake_cuda_test.cc"],
    tags = ["fake"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":fake",
        "//stream_executor/cuda:activation",
        "//stream_executor/testing:fake_fixture",
        "//stream_executor/testing:status_matchers",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "blas_call",
    srcs = ["blas_call.cc"],
    hdrs = ["blas_call.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":blas_math",
        ":call",
        ":state",
        "//stream_executor:data_type",
        "//stream_executor/cuda/blas:cublas_enums",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "blas_math",
    srcs = ["blas_math.cc"],
    hdrs = ["blas_math.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor:blas_options",
        "//stream_executor:data_type",
        "//stream_executor/internal/blas:elements",
        "//third_party/cuda:headers",
    ],
)

cc_library(
    name = "blas_twins",
    srcs = ["blas_twins.cc"],
    hdrs = ["blas_twins.h"],
    deps = [
        "//stream_executor:blas_options",
        "//stream_executor:host_function",
        "//stream_executor/cuda/blas:kernel_arguments",
        "//stream_executor/cuda/blas/routing:repack",
        "//stream_executor/internal/blas:elements",
    ],
)
