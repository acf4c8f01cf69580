"""Makes a test of a fuzz target."""

load("@rules_cc//cc:cc_test.bzl", "cc_test")

def _lines_impl(ctx):
    file = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(file, "".join([line.replace("\n", r"\n") + "\n" for line in ctx.attr.lines]))
    return [DefaultInfo(files = depset([file]), runfiles = ctx.runfiles([file]))]

_lines = rule(implementation = _lines_impl, attrs = {"lines": attr.string_list()})

def fuzz_test(name, deps, runs, seeds = [], seed_files = [], dictionary = [], **kwargs):
    """Defines a test that gives `name`.cc its seeds, and then the same mutations of them each time.

    The source defines LLVMFuzzerTestOneInput, and aborts if a property does not hold.

    Args:
      name: Ends in `_fuzzer`.
      deps: Of the source.
      runs: The number of mutations: what takes up to a second under the sanitizers.
      seeds: Inputs to start from. C escapes in them are expanded: write other bytes in octal, in a
        raw string.
      seed_files: More inputs, one a file.
      dictionary: Words for mutations to insert, written as `seeds` are.
      **kwargs: For cc_test.
    """
    _lines(name = name + ".seeds", testonly = True, lines = seeds)
    _lines(name = name + ".words", testonly = True, lines = dictionary)
    cc_test(
        name = name,
        size = "small",
        srcs = [name + ".cc"],
        args = [
            "--runs=%d" % runs,
            "--seed_list=$(rootpath %s.seeds)" % name,
            "--word_list=$(rootpath %s.words)" % name,
        ] + ["$(rootpaths %s)" % file for file in seed_files],
        data = [name + ".seeds", name + ".words"] + seed_files,
        tags = ["fuzz"] + kwargs.pop("tags", []),
        deps = deps + [Label(":main")],
        **kwargs
    )
