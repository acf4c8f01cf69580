#!/usr/bin/env python3
"""Writes compile_commands.json in the checkout, for clangd and its kin. Arguments go to Bazel."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GCC_ONLY = {"-fno-canonical-system-headers", "-Wno-free-nonheap-object", "-Werror"}


def output_of(*command: str) -> str:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return result.stdout.strip()


def bazel(command: str, *arguments: str) -> str:
    return output_of("tools/bazel", command, "--noshow_progress", *arguments)


def main(flags: list[str]) -> None:
    generated = bazel("query", 'kind("_(embed|cc_proto)_sources", //...)').split()
    bazel("build", "--show_result=0", "--skip_incompatible_explicit_targets", *flags, *generated)
    # GPU tests are compiled only where they would run, unless asked for.
    flags = ["--//third_party/cuda:gpu_tests=on", *flags]
    query = 'mnemonic("CppCompile", //...)'
    actions = json.loads(bazel("aquery", "--output=jsonproto", *flags, query))["actions"]

    # Bazel's own folder of links holds only what the latest build needed.
    external = Path(bazel("info", "output_base"), "external")
    sysroot = output_of(actions[0]["arguments"][0], "-print-sysroot")
    commands = {}
    for action in actions:
        arguments = [
            f"{external.parent}/{each}" if each.startswith("external/") else each
            for each in action["arguments"]
            if each not in GCC_ONLY
        ]
        file = arguments[arguments.index("-c") + 1]
        arguments.append(f"--sysroot={sysroot}")
        commands[file] = {"directory": str(ROOT), "file": file, "arguments": arguments}
    path = ROOT / "compile_commands.json"
    path.write_text(json.dumps(list(commands.values()), indent=1))
    print(f"Wrote {path}, with {len(commands)} files.")


if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
    else:
        main(sys.argv[1:])
