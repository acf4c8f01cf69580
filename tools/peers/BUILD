load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin")
load("//tools:cc_rules.bzl", "sluice_library")
load("//tools:embed.bzl", "cc_embed")

package(default_testonly = True)

cc_binary(
    name = "peer_benchmark",
    srcs = ["peer_benchmark.cc"],
    tags = ["benchmark"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":peers",
        "//common_runtime/trace",
        "//stream_executor",
        "//stream_executor/testing:targets",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cuda_fatbin(
    name = "spin_fatbin",
    srcs = ["spin.cu"],
    function = "sluice::peers::SpinFatbin",
)

# The program carries its inputs, so that it runs from the GPU bundle too.
[
    cc_embed(
        name = name,
        src = src,
        function = "sluice::peers::" + name.title().replace("_", ""),
    )
    for name, src in {
        "bert_serve": "//common_runtime/trace:data/bert_serve.csv.gz",
        "gpt2_train": "//common_runtime/trace:data/gpt2_train.csv.gz",
        "llama_decode": "//common_runtime/trace:data/llama_decode.csv.gz",
        "plugins_script": "build_plugins.sh",
        "plugins_source": "torch_plugins.cc.in",
        "resnet50_train": "//common_runtime/trace:data/resnet50_train.csv.gz",
    }.items()
]

sluice_library(
    name = "peers",
    srcs = [
        "inputs.cc",
        "peers.cc",
        "workloads.cc",
    ],
    hdrs = [
        "inputs.h",
        "peers.h",
        "workloads.h",
    ],
    deps = [
        ":bert_serve",  # keep
        ":gpt2_train",  # keep
        ":llama_decode",  # keep
        ":plugins_script",  # keep
        ":plugins_source",  # keep
        ":resnet50_train",  # keep
        ":spin_fatbin",
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/interop",
        "//common_runtime/trace",
        "//stream_executor",
        "//stream_executor/cuda",
        "//stream_executor/cuda:activation",
        "//stream_executor/library",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)
