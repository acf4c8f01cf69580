# A toolkit from conda-forge, for CUDA 12 or 13, as a repository. Its packages are cuda-nvcc-tools,
# cuda-nvvm-impl, cuda-cudart-dev, cuda-crt-dev_linux-64, cuda-cccl, cuda-nvtx-dev and libcublas-dev.

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@sluice//third_party/cuda:defs.bzl", "cuda_toolkit")

cc_library(
    name = "headers",
    hdrs = glob(["targets/x86_64-linux/include/**"]),
    includes = [
        "targets/x86_64-linux/include",
        "targets/x86_64-linux/include/cccl",  # CUB and Thrust are here from CUDA 13 on.
    ],
)

cc_library(
    name = "runtime",
    srcs = ["targets/x86_64-linux/lib/libcudart_static.a"],
    linkopts = [
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
)

cuda_toolkit(
    name = "toolkit",
    compiler = [
        "bin/cudafe++",
        "bin/fatbinary",
        "bin/nvcc",
        "bin/ptxas",
    ] + glob(["nvvm/**"]),
    headers = [":headers"],
    runtime = [":runtime"],
)
