#!/usr/bin/env bash
# Usage: build_plugins.sh SOURCE.cc OUTPUT.so
# Compiles the peers against the installed PyTorch and CUDA toolkit.
set -euo pipefail

torch=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])' 2>/dev/null) || {
  echo "python3 cannot find PyTorch" >&2
  exit 1
}
cuda=${CUDA_HOME:-$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")}
env -u LD_LIBRARY_PATH "${CXX:-c++}" -O2 -std=c++17 -shared -fPIC "$1" -o "$2" \
  -I"$torch/include" -I"$cuda/include" -L"$torch/lib" -L"$cuda/lib64" \
  -Wl,-rpath,"$torch/lib:$cuda/lib64" -lc10_cuda -lc10 -lcudart
