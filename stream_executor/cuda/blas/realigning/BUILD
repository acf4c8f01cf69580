load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin")
load("//tools:cc_rules.bzl", "sluice_library")

# A GEMM kernel for Hopper that takes misaligned operands where they lie.
package(default_visibility = ["//:internal"])

sluice_library(
    name = "arguments",
    hdrs = ["arguments.h"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//stream_executor",
        "//stream_executor/cuda/blas/epilogue",
        "//stream_executor/cuda/blas/routing",
        "//third_party/cuda:headers",
    ],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = [
        "hopper.cuh",
        "kernels.cu",
        "tile_writer.cuh",
        "//stream_executor/cuda/blas/epilogue:epilogue.cuh",
    ],
    archs = ["90a"],
    function = "sluice::cuda::realigning::KernelsFatbin",
    deps = [
        ":arguments",
        "//stream_executor",
    ],
)

sluice_library(
    name = "product",
    srcs = ["product.cc"],
    hdrs = ["product.h"],
    deps = [
        ":arguments",
        "//stream_executor",
        "//stream_executor/cuda:call",
        "//stream_executor/cuda:driver",
        "//stream_executor/cuda/blas/epilogue",
        "//stream_executor/cuda/blas/routing",
        "//third_party/cuda:headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)
