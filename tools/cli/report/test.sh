#!/usr/bin/env bash
# Builds the sluice command, and tests its pages in Chromium.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../../.."

command -v chromedriver >/dev/null || {
  echo "test.sh: install Chromium and its driver (Debian's chromium-driver)" >&2
  exit 1
}
tools/bazel build --noshow_progress --show_result=0 //tools:sluice
SLUICE=bazel-bin/tools/sluice "$(tools/environments/install python)/bin/python" -B \
  tools/cli/report/page_test.py "$@"
