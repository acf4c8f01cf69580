load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:cc_test.bzl", "cc_test")

package(default_visibility = ["//:internal"])

# Each is a header, and the target below that implements it.
PARTS = [
    "allocate_options",
    "allocator",
    "allocator_adaptor",
    "backend",
    "blas",
    "blas_backend",
    "blas_options",
    "buffer",
    "collectives",
    "collectives_backend",
    "collectives_options",
    "data_type",
    "device_description",
    "device_memory",
    "event",
    "executor",
    "failure_listener",
    "float16",
    "float8",
    "graph",
    "host_function",
    "kernel",
    "launch_config",
    "matrix",
    "memory_kind",
    "module",
    "observer",
    "out_of_memory",
    "platform",
    "platform_manager",
    "plugin_registry",
    "portable_kernel",
    "scoped_annotation",
    "source_location",
    "status_macros",
    "stream",
    "stream_options",
    "stream_point",
    "timer",
    "virtual_memory",
]

# The interfaces, with no back end.
cc_library(
    name = "stream_executor",
    hdrs = [part + ".h" for part in PARTS],
    visibility = ["//visibility:public"],
    deps = [":" + part for part in PARTS] + [
        "//stream_executor/internal:block",
        "//stream_executor/internal:fast_path",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:ledger",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal/collectives:prerequisites",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "allocator",
    srcs = ["allocator.cc"],
    hdrs = ["allocator.h"],
    deps = [
        ":allocate_options",
        ":buffer",
        ":device_description",
        ":device_memory",
        ":executor",
        ":memory_kind",
        ":observer",
        ":out_of_memory",
        ":source_location",
        ":status_macros",
        ":stream",
        ":stream_point",
        "//stream_executor/internal:caches",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:capture",
        "//stream_executor/internal:device",
        "//stream_executor/internal:diagnosis",
        "//stream_executor/internal:fast_path",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:ledger",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:owners",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/numeric:bits",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "backend",
    srcs = ["backend.cc"],
    hdrs = ["backend.h"],
    deps = [
        ":device_description",
        ":host_function",
        ":launch_config",
        ":memory_kind",
        ":stream_options",
        ":virtual_memory",
        "//stream_executor/internal:health",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "blas",
    srcs = ["blas.cc"],
    hdrs = ["blas.h"],
    deps = [
        ":blas_backend",
        ":blas_options",
        ":device_memory",
        ":executor",
        ":matrix",
        ":memory_kind",
        ":observer",
        ":platform",
        ":source_location",
        ":status_macros",
        ":stream",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal/blas:lowering",
        "//stream_executor/internal/blas:operands",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "blas_backend",
    hdrs = ["blas_backend.h"],
    deps = [
        ":blas_options",
        ":data_type",
        ":stream",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "blas_options",
    hdrs = ["blas_options.h"],
    deps = [
        ":allocator",
        ":device_memory",
        ":matrix",
    ],
)

cc_library(
    name = "buffer",
    srcs = ["buffer.cc"],
    hdrs = ["buffer.h"],
    deps = [
        ":device_memory",
        ":observer",
        "//stream_executor/internal:block",
        "//stream_executor/internal:fork",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
    ],
)

cc_library(
    name = "collectives",
    srcs = ["collectives.cc"],
    hdrs = ["collectives.h"],
    deps = [
        ":collectives_backend",
        ":collectives_options",
        ":device_memory",
        ":executor",
        ":observer",
        ":platform",
        ":source_location",
        ":status_macros",
        ":stream",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal/collectives:outcomes",
        "//stream_executor/internal/collectives:prerequisites",
        "//stream_executor/internal/collectives:rules",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "collectives_backend",
    srcs = ["collectives_backend.cc"],
    hdrs = ["collectives_backend.h"],
    deps = [
        ":collectives_options",
        ":float16",
        ":stream",
        "//stream_executor/internal/collectives:outcomes",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "collectives_options",
    hdrs = ["collectives_options.h"],
    deps = ["@abseil-cpp//absl/time"],
)

cc_test(
    name = "collectives_test",
    size = "small",
    srcs = ["collectives_test.cc"],
    deps = [
        ":collectives",
        ":collectives_backend",
        ":collectives_options",
        ":device_memory",
        ":graph",
        ":observer",
        ":platform",
        ":stream_point",
        "//stream_executor/host",
        "//stream_executor/host/collectives",
        "//stream_executor/testing:collectives_fixture",
        "//stream_executor/testing:every_wait",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "data_type",
    hdrs = ["data_type.h"],
    deps = [
        ":float16",
        ":float8",
    ],
)

cc_library(
    name = "device_description",
    hdrs = ["device_description.h"],
)

cc_library(
    name = "device_memory",
    srcs = ["device_memory.cc"],
    hdrs = ["device_memory.h"],
    deps = [
        ":memory_kind",
        ":observer",
        ":source_location",
        ":status_macros",
        "//stream_executor/internal:block",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "event",
    srcs = ["event.cc"],
    hdrs = ["event.h"],
    deps = [
        ":backend",
        ":observer",
        ":source_location",
        ":status_macros",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:poll",
        "//stream_executor/internal:unique_id",
        "//stream_executor/internal/collectives:prerequisites",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "executor",
    srcs = ["executor.cc"],
    hdrs = ["executor.h"],
    deps = [
        ":backend",
        ":buffer",
        ":device_description",
        ":event",
        ":failure_listener",
        ":memory_kind",
        ":module",
        ":observer",
        ":source_location",
        ":status_macros",
        ":stream",
        ":stream_options",
        ":stream_point",
        ":timer",
        ":virtual_memory",
        "//stream_executor/internal:block",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:health",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:timeline",
        "//stream_executor/internal/collectives:prerequisites",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "float16",
    srcs = ["float16.cc"],
    hdrs = ["float16.h"],
    deps = ["@abseil-cpp//absl/base"],
)

cc_library(
    name = "float8",
    srcs = ["float8.cc"],
    hdrs = ["float8.h"],
)

cc_library(
    name = "host_function",
    hdrs = ["host_function.h"],
    deps = [
        ":launch_config",
        "@abseil-cpp//absl/functional:any_invocable",
    ],
)

cc_library(
    name = "kernel",
    hdrs = ["kernel.h"],
    deps = [
        ":backend",
        ":device_memory",
        ":observer",
    ],
)

cc_library(
    name = "launch_config",
    hdrs = ["launch_config.h"],
    deps = [":source_location"],
)

cc_library(
    name = "matrix",
    hdrs = ["matrix.h"],
    deps = [
        ":data_type",
        ":device_memory",
    ],
)

cc_library(
    name = "memory_kind",
    hdrs = ["memory_kind.h"],
)

cc_library(
    name = "module",
    srcs = ["module.cc"],
    hdrs = ["module.h"],
    deps = [
        ":backend",
        ":host_function",
        ":kernel",
        ":launch_config",
        ":status_macros",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "observer",
    hdrs = ["observer.h"],
    deps = [
        ":memory_kind",
        ":source_location",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "platform",
    srcs = ["platform.cc"],
    hdrs = ["platform.h"],
    deps = [
        ":backend",
        ":device_description",
        ":executor",
        ":plugin_registry",
        ":status_macros",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:shared_library",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "platform_manager",
    srcs = ["platform_manager.cc"],
    hdrs = ["platform_manager.h"],
    deps = [
        ":platform",
        ":status_macros",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/base:no_destructor",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "plugin_registry",
    srcs = ["plugin_registry.cc"],
    hdrs = ["plugin_registry.h"],
    deps = [
        ":backend",
        ":status_macros",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:mutex",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:flat_hash_map",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "portable_kernel",
    hdrs = ["portable_kernel.h"],
)

cc_library(
    name = "scoped_annotation",
    srcs = ["scoped_annotation.cc"],
    hdrs = ["scoped_annotation.h"],
    deps = [
        ":backend",
        ":executor",
        "//stream_executor/internal:caller",
    ],
)

cc_library(
    name = "source_location",
    hdrs = ["source_location.h"],
    deps = ["@abseil-cpp//absl/strings:str_format"],
)

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
    deps = [
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "stream",
    srcs = ["stream.cc"],
    hdrs = ["stream.h"],
    deps = [
        ":backend",
        ":device_memory",
        ":event",
        ":kernel",
        ":launch_config",
        ":memory_kind",
        ":observer",
        ":source_location",
        ":status_macros",
        ":stream_point",
        "//stream_executor/internal:block",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:capture",
        "//stream_executor/internal:deadline",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:health",
        "//stream_executor/internal:messages",
        "//stream_executor/internal:timeline",
        "//stream_executor/internal:unique_id",
        "//stream_executor/internal/collectives:prerequisites",
        "//stream_executor/internal/collectives:stream_errors",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:any_invocable",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:str_format",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "stream_options",
    hdrs = ["stream_options.h"],
)

cc_library(
    name = "stream_point",
    srcs = ["stream_point.cc"],
    hdrs = ["stream_point.h"],
    deps = [
        ":status_macros",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:timeline",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/status",
    ],
)

cc_library(
    name = "timer",
    srcs = ["timer.cc"],
    hdrs = ["timer.h"],
    deps = [
        ":backend",
        ":event",
        ":source_location",
        ":status_macros",
        ":stream",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/time",
    ],
)

cc_test(
    name = "device_memory_test",
    size = "small",
    srcs = ["device_memory_test.cc"],
    deps = [
        ":buffer",
        ":device_memory",
        ":kernel",
        "//stream_executor/host",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "float16_test",
    size = "small",
    srcs = ["float16_test.cc"],
    deps = [
        ":float16",
        "@abseil-cpp//absl/base",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "float8_test",
    size = "small",
    srcs = ["float8_test.cc"],
    deps = [
        ":float8",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "observer_test",
    size = "small",
    srcs = ["observer_test.cc"],
    deps = [
        ":blas",
        ":observer",
        "//common_runtime/allocator:bfc_allocator",
        "//stream_executor/host",
        "//stream_executor/host/blas",
        "//stream_executor/testing:gate",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_test(
    name = "platform_manager_test",
    size = "small",
    srcs = ["platform_manager_test.cc"],
    deps = [
        ":platform_manager",
        "//stream_executor/host",
        "//stream_executor/testing:status_matchers",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings:string_view",
        "@googletest//:gtest",
        "@googletest//:gtest_main",
    ],
)

cc_library(
    name = "virtual_memory",
    hdrs = ["virtual_memory.h"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/types:span",
    ],
)

cc_library(
    name = "allocate_options",
    hdrs = ["allocate_options.h"],
    deps = [
        ":memory_kind",
        "@abseil-cpp//absl/strings:string_view",
        "@abseil-cpp//absl/time",
    ],
)

cc_library(
    name = "out_of_memory",
    srcs = ["out_of_memory.cc"],
    hdrs = ["out_of_memory.h"],
    deps = [
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/strings",
        "@abseil-cpp//absl/strings:cord",
        "@abseil-cpp//absl/strings:string_view",
    ],
)

cc_library(
    name = "allocator_adaptor",
    srcs = ["allocator_adaptor.cc"],
    hdrs = ["allocator_adaptor.h"],
    deps = [
        ":allocator",
        ":executor",
        ":stream",
        ":stream_point",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:messages",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
        "@abseil-cpp//absl/strings:str_format",
    ],
)

cc_library(
    name = "failure_listener",
    srcs = ["failure_listener.cc"],
    hdrs = ["failure_listener.h"],
    deps = [
        "//stream_executor/internal:fork",
        "//stream_executor/internal:health",
    ],
)

cc_library(
    name = "graph",
    srcs = ["graph.cc"],
    hdrs = ["graph.h"],
    deps = [
        ":backend",
        ":event",
        ":executor",
        ":observer",
        ":source_location",
        ":status_macros",
        ":stream",
        ":stream_point",
        "//stream_executor/internal:caller",
        "//stream_executor/internal:capture",
        "//stream_executor/internal:device",
        "//stream_executor/internal:fork",
        "//stream_executor/internal:graph_contents",
        "//stream_executor/internal:mutex",
        "//stream_executor/internal:timeline",
        "//stream_executor/internal:unique_id",
        "//stream_executor/internal/collectives:prerequisites",
        "@abseil-cpp//absl/algorithm:container",
        "@abseil-cpp//absl/base:core_headers",
        "@abseil-cpp//absl/container:inlined_vector",
        "@abseil-cpp//absl/functional:function_ref",
        "@abseil-cpp//absl/memory",
        "@abseil-cpp//absl/status",
        "@abseil-cpp//absl/status:statusor",
    ],
)
