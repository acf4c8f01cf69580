#!/usr/bin/env bash
# Builds the wheel, installs it in a scratch folder, and runs the tests that need no GPU.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python=$(tools/environments/install python)/bin/python

tools/wheel "$scratch" --noshow_progress --show_result=0
"$python" -m pip install --quiet --root-user-action=ignore --no-index --target "$scratch/site" \
  "$scratch"/*.whl
PYTHONPATH=$scratch/site "$python" -B python/tests/wheel_test.py
