"""A shared library for another program to load."""

load("@rules_cc//cc:cc_binary.bzl", "cc_binary")

def c_shared_library(name, **kwargs):
    """A shared library that exports its `sluice_*` functions and nothing else.

    Args:
      name: The file's name, which is also its soname.
      **kwargs: Passed to cc_binary.
    """
    exports = Label(":exports.lds")
    cc_binary(
        name = name,
        additional_linker_inputs = [exports],
        linkopts = [
            "-Wl,--version-script=$(location %s)" % exports,
            "-Wl,-soname," + name,
            # Finds its own libraries when they are copied beside it.
            "-Wl,-rpath,$$ORIGIN",
            # The driver may call back into it at any time.
            "-Wl,-z,nodelete",
        ],
        linkshared = True,
        **kwargs
    )
