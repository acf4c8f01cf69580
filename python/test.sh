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
# The oldest that the manual names, for releases that the wheel was not built for.
compiler=$(tools/environments/install oldest)/bin/x86_64-conda-linux-gnu-g++
toolkit=$(tools/bazel info output_base)/external/sluice_cuda
CXX=$compiler CUDA_HOME=$toolkit PYTHONPATH=$scratch/site:tools "$python" -B python/tests/wheel_test.py
PYTHONPATH=$scratch/site "$python" -B python/tests/safetensors_test.py
tools/bazel build --//third_party/cuda:mode=on --noshow_progress --show_result=0 //tools:sluice
SLUICE=$PWD/bazel-bin/tools/sluice PYTHONPATH=$scratch/site "$python" -B python/tests/convert_test.py

python/tests/layer/build.sh "$scratch/site" "$scratch/layers"
for test in "$scratch"/layers/*/layer_test; do
  echo "PyTorch $(basename "$(dirname "$test")")"
  LD_LIBRARY_PATH=$scratch/layers/fake "$test" --gtest_brief=1 "$scratch/layers/fake/libsluice_torch_fake.so"
  folder=$(dirname "$test")
  LD_LIBRARY_PATH=$scratch/layers/fake:$folder "$python" -B python/tests/layer/search_test.py \
    "$folder"/libsluice_layer_*.so
done
