load("@rules_cc//cc:cc_binary.bzl", "cc_binary")
load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("//examples:without_wait.bzl", "without_wait")
load("//third_party/cuda:defs.bzl", "cuda_fatbin")

package(default_visibility = [":__subpackages__"])

cc_binary(
    name = "server",
    deps = [":main"],
)

# It is a library so that a test can link it with another model.cc.
cc_library(
    name = "main",
    srcs = ["server.cc"],
    deps = [
        ":json",
        ":model",
        ":scheduler",
        ":tokenizer",
        "//common_runtime/runtime",
        "//stream_executor",
        "@abseil-cpp//absl/flags:flag",
        "@abseil-cpp//absl/flags:parse",
        "@abseil-cpp//absl/flags:usage",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
    alwayslink = True,
)

cc_library(
    name = "scheduler",
    srcs = ["scheduler.cc"],
    hdrs = ["scheduler.h"],
    deps = [
        ":config",
        ":kernels",
        ":model",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

MODEL_DEPS = [
    "//common_runtime/allocator:memory_pool",
    "//common_runtime/runtime",
    "//common_runtime/sharing",
    "//stream_executor",
    ":config",
    ":kernels",
    ":kernels_fatbin",
    ":weights",
    "@abseil-cpp//absl/numeric:bits",
    "@abseil-cpp//absl/status",
    "@abseil-cpp//absl/status:statusor",
    "@abseil-cpp//absl/strings",
    "@abseil-cpp//absl/types:span",
]

cc_library(
    name = "model",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    deps = MODEL_DEPS,
)

cc_library(
    name = "kernels",
    hdrs = [
        "host_kernels.h",
        "kernels.h",
    ],
    deps = ["//stream_executor"],
)

cuda_fatbin(
    name = "kernels_fatbin",
    srcs = ["kernels.cu"],
    function = "server::KernelsFatbin",
    deps = [
        ":kernels",
        "//stream_executor",
    ],
)

cc_library(
    name = "weights",
    srcs = ["weights.cc"],
    hdrs = ["weights.h"],
    deps = [
        ":config",
        ":json",
        ":kernels",
        ":safetensors",
        "//common_runtime/allocator:memory_pool",
        "//common_runtime/sharing",
        "//stream_executor",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "config",
    srcs = ["config.cc"],
    hdrs = ["config.h"],
    deps = [
        ":json",
        ":kernels",
        "//stream_executor",
        "@abseil-cpp//absl/status:statusor",
    ],
)

cc_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        ":json",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "tokenizer",
    srcs = ["tokenizer.cc"],
    hdrs = ["tokenizer.h"],
    deps = [
        ":json",
        "//stream_executor",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
        "@re2",
    ],
)

cc_library(
    name = "json",
    hdrs = ["json.h"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@nlohmann_json//:json",
    ],
)

# The rest is for the test that the race checker notices a missing wait.
without_wait(
    name = "model_without_wait_source",
    src = "model.cc",
)

cc_binary(
    name = "server_without_wait",
    testonly = True,
    srcs = ["model_without_wait.cc"],
    deps = MODEL_DEPS + [
        ":main",
        ":model",
    ],
)
