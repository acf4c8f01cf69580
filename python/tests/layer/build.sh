#!/usr/bin/env bash
# Usage: build.sh SITE FOLDER
# Builds FOLDER/VERSION/layer_test for each release that the wheel installed in SITE carries a layer
# for, with its libraries beside it. FOLDER/fake gets the stand-ins for a GPU.
set -euo pipefail
site=$(readlink -f "$1")
output=$(readlink -m "$2")
cd "$(dirname "$(readlink -f "$0")")/../../.."

build=$(tools/environments/install build)
python=$(tools/environments/install python)/bin/python
toolkit=$(tools/bazel info output_base)/external/sluice_cuda/include
compile=("$build/bin/x86_64-conda-linux-gnu-g++" -I. "-isystem$toolkit")

mkdir -p "$output/fake"
tools/bazel build --//third_party/cuda:mode=on --noshow_progress --show_result=0 \
  //common_runtime/interop/torch:libsluice_torch_fake.so
install bazel-bin/common_runtime/interop/torch/libsluice_torch_fake.so "$output/fake/"
"${compile[@]}" -shared -fPIC python/tests/layer/fake_runtime.cc -o "$output/fake/libcudart.so.13" \
  -Wl,-soname,libcudart.so.13,--default-symver

builds=()
while read -r version folder layer flags; do
  mkdir -p "$output/$version"
  cp "$folder"/lib/libc10*.so "$site/sluice/lib/$layer" "$output/$version/"
  # shellcheck disable=SC2086,SC2016 # Several flags, and a name for the dynamic linker.
  "${compile[@]}" $flags "-isystem$build/include" python/tests/layer/layer_test.cc \
    -o "$output/$version/layer_test" "-L$output/$version" "-l:$layer" -lc10 -lc10_cuda -lgmock \
    -lgtest -ldl -pthread -Wl,-rpath,'$ORIGIN',--unresolved-symbols=ignore-all,-z,lazy &
  builds+=($!)
done < <(PYTHONPATH=$site "$python" -B tools/torch_releases.py list)
for job in "${builds[@]:?no release is listed}"; do wait "$job"; done
