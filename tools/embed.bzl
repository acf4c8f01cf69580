"""Embeds a file in a C++ library. Not public: users call cuda_fatbin."""

load("@rules_cc//cc:cc_library.bzl", "cc_library")

_HEADER = """\
// Generated from {label}.
#pragma once

#include "absl/strings/string_view.h"

{open}
// The embedded bytes. They live as long as the program.
absl::string_view {function}();
{close}
"""

# The assembler reads the file itself, which stays quick however large it is. The symbols are
# hidden, so two shared objects that embed the same target each see their own copy.
_SOURCE = """\
// Generated from {label}.
#include "{header}"

asm(R"(
  .pushsection .rodata
  .balign 16
  .globl {symbol}_begin, {symbol}_end
  .hidden {symbol}_begin, {symbol}_end
{symbol}_begin:
  .incbin "{path}"
{symbol}_end:
  .popsection
)");

extern "C" __attribute__((visibility("hidden"))) const char {symbol}_begin[], {symbol}_end[];

{open}
absl::string_view {function}() {{
  return absl::string_view({symbol}_begin, {symbol}_end - {symbol}_begin);
}}
{close}
"""

def _is_identifier(word):
    return word.replace("_", "a").isalnum() and not word[0].isdigit()

def _embed_sources_impl(ctx):
    words = ctx.attr.function.removeprefix("::").split("::")
    if not all([_is_identifier(word) for word in words]):
        fail("function must be a C++ name such as my_app::KernelsFatbin, not '%s'." % ctx.attr.function)
    namespace = "::".join(words[:-1])
    fields = {
        "close": "}  // namespace " + namespace if namespace else "",
        "function": words[-1],
        "header": ctx.outputs.header.basename,
        "label": ctx.attr.src.label,
        "open": "namespace %s {" % namespace if namespace else "",
        "path": ctx.file.src.path,
        "symbol": "sluice_embedded_" + "".join(["%d%s" % (len(word), word) for word in words]),
    }
    ctx.actions.write(ctx.outputs.header, _HEADER.format(**fields))
    ctx.actions.write(ctx.outputs.source, _SOURCE.format(**fields))

_embed_sources = rule(
    implementation = _embed_sources_impl,
    attrs = {
        "function": attr.string(mandatory = True),
        "header": attr.output(),
        "source": attr.output(),
        "src": attr.label(allow_single_file = True),
    },
)

def cc_embed(name, src, function, **kwargs):
    """A cc_library whose header, `<name>.h`, declares `absl::string_view <function>()`.

    Args:
      name: The library's name.
      src: The file to embed.
      function: The accessor's name, with its namespace if any.
      **kwargs: Common attributes, such as visibility and testonly.
    """
    _embed_sources(
        name = name + "_sources",
        src = src,
        function = function,
        header = name + ".h",
        source = name + ".cc",
        **dict(kwargs, visibility = ["//visibility:private"])
    )
    cc_library(
        name = name,
        srcs = [name + ".cc"],
        hdrs = [name + ".h"],
        # Not a header, which Bazel would drop from the inputs once it saw that nothing includes it.
        additional_compiler_inputs = [src],
        deps = [Label("@abseil-cpp//absl/strings:string_view")],
        **kwargs
    )
