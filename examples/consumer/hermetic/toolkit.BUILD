# A toolkit from conda-forge, as a repository.

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@sluice//third_party/cuda:defs.bzl", "cuda_toolkit")

cc_library(
    name = "headers",
    hdrs = glob(["targets/x86_64-linux/include/**"]),
    includes = ["targets/x86_64-linux/include"],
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
)
