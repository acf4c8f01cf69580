"""The headers that examples/consumer generates in its own workspace, for tools/lint to read."""

load("//tools:embed.bzl", "cc_embed")

# The header is the same whatever is embedded.
cc_embed(
    name = "kernels_fatbin",
    src = "BUILD",
    function = "consumer::KernelsFatbin",
    tags = ["manual"],
)
