"""Packs a program for a machine that has neither Bazel nor Sluice's cache folder.

    binary_archive(name = "server_archive", binary = ":server")

server_archive.tar then holds server/server, and its shared libraries in server/lib.
"""

def _binary_archive_impl(ctx):
    archive = ctx.actions.declare_file(ctx.label.name + ".tar")
    binary = ctx.executable.binary
    ctx.actions.run(
        executable = ctx.executable._pack,
        arguments = [binary.path, archive.path] + (["libopenblas.so.0"] if ctx.attr.openblas else []),
        # The runfiles have the shared libraries that Bazel knows of.
        inputs = depset([binary], transitive = [ctx.attr.binary[DefaultInfo].default_runfiles.files]),
        outputs = [archive],
        # The pinned libraries are on this machine alone.
        execution_requirements = {"no-remote-exec": ""},
        use_default_shell_env = True,
        mnemonic = "BinaryArchive",
        progress_message = "Packing %{label}",
    )
    return [DefaultInfo(files = depset([archive]))]

binary_archive = rule(
    implementation = _binary_archive_impl,
    doc = "A tar file of a cc_binary and the shared libraries that it takes from outside /lib and /usr/lib. " +
          "It has none of the binary's `data`.",
    attrs = {
        "binary": attr.label(doc = "The cc_binary.", mandatory = True, executable = True, cfg = "target"),
        "openblas": attr.bool(
            doc = "Whether to pack the pinned OpenBLAS with the other pinned libraries. Only BLAS on Host needs it.",
            default = True,
        ),
        "_pack": attr.label(default = Label(":pack"), allow_single_file = True, executable = True, cfg = "exec"),
    },
)
