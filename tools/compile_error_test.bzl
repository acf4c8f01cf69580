"""Tests what the compiler says about a user's mistake."""

load("@rules_cc//cc:cc_library.bzl", "cc_library")
load("@rules_cc//cc:find_cc_toolchain.bzl", "find_cc_toolchain", "use_cc_toolchain")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

_CHECK = """\
if ! grep -m1 'error:' {log} | grep -qF -- '{message}' || [ "$(grep -c 'error:' {log})" -gt {most} ]; then
  echo 'With {macro}, the first of at most {most} errors should say: {message}'
  cat {log}
  status=1
fi
"""

def _errors_test_impl(ctx):
    toolchain = find_cc_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    context = ctx.attr.library[CcInfo].compilation_context
    action = {"action_name": "c++-compile", "feature_configuration": features}
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts,
        include_directories = context.includes,
        quote_include_directories = context.quote_includes,
        system_include_directories = depset(transitive = [context.system_includes, context.external_includes]),
        preprocessor_defines = context.defines,
    )
    command = [cc_common.get_tool_for_action(**action)]
    command += cc_common.get_memory_inefficient_command_line(variables = variables, **action)

    logs = []
    script = "#!/bin/sh\nstatus=0\n"
    for macro, message in ctx.attr.errors.items():
        log = ctx.actions.declare_file("%s.%s.log" % (ctx.label.name, macro))
        ctx.actions.run_shell(
            command = 'log=$1; shift; LC_ALL=C "$@" >"$log" 2>&1 || true',
            arguments = [log.path] + command + ["-fsyntax-only", "-D" + macro, ctx.file.src.path],
            inputs = depset([ctx.file.src], transitive = [context.headers, toolchain.all_files]),
            outputs = [log],
            mnemonic = "CompileMistake",
            use_default_shell_env = True,
        )
        logs.append(log)
        script += _CHECK.format(log = log.short_path, macro = macro, most = ctx.attr.most_errors, message = message.replace("'", "'\\''"))
    ctx.actions.write(ctx.outputs.executable, script + "exit $status\n", is_executable = True)
    return [DefaultInfo(runfiles = ctx.runfiles(logs))]

_errors_test = rule(
    implementation = _errors_test_impl,
    attrs = {
        "errors": attr.string_dict(),
        "library": attr.label(providers = [CcInfo]),
        "most_errors": attr.int(),
        "src": attr.label(allow_single_file = [".cc"]),
    },
    fragments = ["cpp"],
    test = True,
    toolchains = use_cc_toolchain(),
)

def compile_error_test(name, src, errors, deps, most_errors = 1):
    """Checks that each mistake in a source file gives an error which explains it.

    Args:
      name: The test's name.
      src: A file that compiles as it is, and has each mistake under an `#ifdef`.
      errors: For each of those macros, a part of the error's line.
      deps: The libraries that the file uses.
      most_errors: How many lines of errors a mistake may give, of which that is the first.
    """
    cc_library(name = name + "_without_mistakes", testonly = True, srcs = [src], deps = deps)
    _errors_test(name = name, size = "small", src = src, errors = errors, most_errors = most_errors, library = name + "_without_mistakes")
