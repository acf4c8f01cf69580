load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("//third_party/cuda:defs.bzl", "REQUIRES_CUDA", "cuda_fatbin")
load("//tools:embed.bzl", "cc_embed")

package(default_testonly = True)

cc_binary(
    name = "peer_benchmark",
    srcs = ["peer_benchmark.cc"],
    tags = ["benchmark"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":inputs",
        ":peers",
        ":workloads",
        "//common_runtime/trace",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "inputs",
    srcs = ["inputs.cc"],
    hdrs = ["inputs.h"],
    deps = [
        ":bert_serve",
        ":gpt2_train",
        ":llama_decode",
        ":plugins_script",
        ":plugins_source",
        ":resnet50_train",
        "//common_runtime/trace",
        "//common_runtime/trace:trace_reader",
        "//stream_executor:status_macros",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "workloads",
    srcs = ["workloads.cc"],
    hdrs = ["workloads.h"],
    deps = [
        ":peers",
        ":spin_fatbin",
        "//common_runtime/trace",
        "//stream_executor:device_memory",
        "//stream_executor:executor",
        "//stream_executor:stream",
        "//stream_executor/cuda:activation",
        "//stream_executor/internal:shared_library",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/log:absl_check",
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

cc_library(
    name = "peers",
    srcs = ["peers.cc"],
    hdrs = ["peers.h"],
    deps = [
        "//common_runtime/allocator:paged_allocator",
        "//common_runtime/interop",
        "//stream_executor:allocator",
        "//stream_executor:buffer",
        "//stream_executor:executor",
        "//stream_executor:platform",
        "//stream_executor:stream",
        "//stream_executor/cuda",
        "//stream_executor/internal:shared_library",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/log:absl_check",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)
