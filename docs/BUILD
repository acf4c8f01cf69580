exports_files(
    ["tutorial.md"],
    visibility = ["//examples/tutorial:__pkg__"],
)
