# The build that tools/bazel runs. Other Bazel installations read MODULE.bazel.
workspace(name = "sluice")

load("//:deps.bzl", "sluice_deps")

sluice_deps()
