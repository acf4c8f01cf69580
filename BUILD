load("//tools:layering.bzl", "layering_test")

exports_files([
    "LICENSE",
    "MODULE.bazel",
    "README.md",
    "python/pyproject.toml",
])

# Targets that Sluice's own packages share. They are not for users, and may change.
package_group(
    name = "internal",
    packages = [
        "//common_runtime/...",
        "//stream_executor/...",
        "//tools/...",
    ],
)

INTERFACE_REACH = [
    "//stream_executor",
    "//stream_executor/base",
    "//stream_executor/core",
    "//stream_executor/library",
    "//stream_executor/library/blas",
    "//stream_executor/library/collectives",
    "@abseil-cpp",
]

layering_test(
    name = "interface_layering_test",
    size = "small",
    libraries = ["//stream_executor"],
    reach = INTERFACE_REACH,
)

layering_test(
    name = "allocator_layering_test",
    size = "small",
    libraries = ["//stream_executor"] + ["//common_runtime/allocator:%s_allocator" % name for name in [
        "async",
        "bfc",
        "budget",
        "guard",
        "nan_reset",
        "paged",
        "passthrough",
        "pinned",
        "sub",
        "unified",
    ]],
    reach = INTERFACE_REACH + [
        "//common_runtime/allocator",
        "//common_runtime/allocator/paged",
        "//stream_executor/library/memory",
    ],
)
