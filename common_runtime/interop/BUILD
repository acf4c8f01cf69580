load("//stream_executor/testing:defs.bzl", "backend_tests")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_library", "gpu_test")
load("//tools:cc_rules.bzl", "sluice_library", "sluice_test")
load(":c_shared_library.bzl", "c_shared_library")

package(default_visibility = ["//:internal"])

exports_files(
    ["exports.lds"],
    visibility = ["//:internal"],
)

c_shared_library(
    name = "libsluice.so",
    visibility = ["//visibility:public"],
    deps = [":functions"],
)

# For C and C++ programs: the header, linked to the shared library.
sluice_library(
    name = "interop",
    srcs = [":libsluice.so"],
    hdrs = [
        "sluice.h",
        "sluice_error.h",
    ],
    visibility = ["//visibility:public"],
)

# For code that the user's CUDA toolchain compiles, which brings CCCL and the CUDA runtime.
sluice_library(
    name = "memory_resource",
    hdrs = [
        "memory_resource.h",
        "thrust_allocator.h",
    ],
    # CCCL hides cuda::mr behind this before 3.1.
    defines = ["LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE"],
    visibility = ["//visibility:public"],
    deps = [
        ":interop",
        "//third_party/cuda:headers",
    ],
)

# For an operator library's own shared object: the error functions alone. It needs no CUDA.
sluice_library(
    name = "error",
    srcs = ["sluice_error.cc"],
    hdrs = ["sluice_error.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//common_runtime/runtime:error_reference",
        "//stream_executor/base",
        "@abseil-cpp//absl/status",
    ],
    alwayslink = True,
)

sluice_library(
    name = "functions",
    srcs = [
        "sluice.cc",
        "sluice.h",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":error",
        ":native_allocator",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/runtime:error_reference",
        "//stream_executor",
        "//stream_executor/base",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
    alwayslink = True,
)

sluice_library(
    name = "native_allocator",
    srcs = [
        "capture.cc",
        "capture_pools.cc",
        "foreign_streams.cc",
        "native_allocator.cc",
    ],
    hdrs = [
        "capture.h",
        "capture_pools.h",
        "foreign_streams.h",
        "native_allocator.h",
        "per_device.h",
    ],
    implementation_deps = [
        "//stream_executor/core",
    ],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator:paged_allocator",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/cuda",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/backend",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

# What PyTorch's allocator does, without PyTorch. tensors/engine.h is the way in.
sluice_library(
    name = "tensors",
    srcs = glob(
        ["tensors/*.cc"],
        exclude = ["tensors/*_test.cc"],
    ),
    hdrs = glob(
        ["tensors/*.h"],
        exclude = ["tensors/*_fixture.h"],
    ),
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":native_allocator",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/allocator:sub_allocator",
        "//common_runtime/allocator/paged",
        "//common_runtime/sharing:exchange",
        "//common_runtime/trace",
        "//common_runtime/trace:trace_recorder",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/core",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/backend",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:btree",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:flat_hash_set",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

sluice_test(
    name = "tensors_test",
    srcs = glob(["tensors/*_test.cc"]) + ["tensors/tensor_fixture.h"],
    tags = ["fake"],
    deps = [
        ":native_stream_fixture",
        ":tensors",
        "//common_runtime/sharing:exchange",
        "//stream_executor",
        "//stream_executor/base",
        "//stream_executor/cuda:driver",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)

sluice_library(
    name = "native_stream_fixture",
    testonly = True,
    hdrs = ["native_stream_fixture.h"],
    deps = [
        "//stream_executor/cuda:cuda_executor",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/memory",
        "@googletest//:gtest",
    ],
)

sluice_test(
    name = "native_allocator_test",
    srcs = ["native_allocator_test.cc"],
    tags = ["fake"],
    deps = [
        ":native_allocator",
        ":native_stream_fixture",
        "//common_runtime/allocator:memory_pool",
        "//stream_executor/library/memory",
        "//stream_executor/testing",
        "//stream_executor/testing:fake_fixture",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
    ],
)

sluice_test(
    name = "library_test",
    srcs = [
        "c_caller.c",
        "library_test.cc",
    ],
    linkopts = ["-ldl"],
    deps = [
        ":interop",
        "@abseil-cpp//absl/types:span",
    ],
)

# Whoever links this brings the functions of sluice.h.
sluice_library(
    name = "per_thread_caller",
    testonly = True,
    srcs = ["per_thread_caller.c"],
    hdrs = [
        "per_thread_caller.h",
        "sluice.h",
        "sluice_error.h",
    ],
)

sluice_test(
    name = "per_thread_caller_test",
    srcs = ["per_thread_caller_test.cc"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":per_thread_caller",
        "//third_party/cuda:headers",
    ],
)

gpu_test(
    name = "interop_gpu_test",
    srcs = ["interop_gpu_test.cc"],
    deps = [
        ":interop",
        ":per_thread_caller",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/conformance:on_gpu",
        "//stream_executor/cuda:activation",
        "//stream_executor/cuda:driver",
        "//third_party/cuda:headers",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

# Building this checks the adapter against the installed toolkit's CCCL.
cuda_library(
    name = "memory_resource_cases",
    testonly = True,
    srcs = ["memory_resource_gpu_test.cu"],
    deps = [
        ":memory_resource",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

gpu_test(
    name = "memory_resource_gpu_test",
    deps = [
        ":memory_resource_cases",
        "@googletest//:gtest_main",
    ],
)

sluice_test(
    name = "sluice_error_test",
    srcs = ["sluice_error_test.cc"],
    deps = [
        ":error",
        "//common_runtime/runtime:error_reference",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status",
    ],
)

# It needs no CUDA.
sluice_library(
    name = "dlpack",
    srcs = ["dlpack.cc"],
    hdrs = ["dlpack.h"],
    implementation_deps = [
        ":dlpack_abi",
        "//stream_executor/library/memory",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//stream_executor",
        "//stream_executor/library",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

sluice_library(
    name = "dlpack_abi",
    hdrs = ["dlpack_abi.h"],
)

sluice_library(
    name = "dlpack_cases",
    testonly = True,
    srcs = ["dlpack_test.cc"],
    deps = [
        ":dlpack",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/interop:dlpack_abi",
        "//stream_executor",
        "//stream_executor/conformance:device_fixture",
        "//stream_executor/testing",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
        "@googletest//:gtest",
    ],
    alwayslink = True,
)

backend_tests(
    name = "dlpack_tests",
    cases = ":dlpack_cases",
)
