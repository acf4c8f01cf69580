#!/usr/bin/env bash
# Usage: examples/consumer/test.sh MODE... [BAZEL_FLAG...]
# Copies this project out of the checkout, gives it the working tree's Sluice, and checks what it
# computes. It uses the machine's own compiler and no network. Modes share one build.
#   vendored  Sluice is a copy under third_party/sluice
#   deployed  The same, and the program runs from its binary_archive
#   archive   Sluice is an archive from tools/release
#   git       Sluice is a commit at a file:// URL
#   monorepo  Sluice has another name, and must use the workspace's own Abseil, protobuf and RE2
#   hermetic  CUDA is a repository of the workspace's, and no toolkit is installed
set -euo pipefail

usage() { sed -n '2,10s/^# //p' "$0"; }

die() {
  echo "test.sh: $1" >&2
  exit 1
}

modes=()
while [[ ${1:-} =~ ^(vendored|deployed|archive|git|monorepo|hermetic)$ ]]; do modes+=("$1") && shift; done
case ${#modes[@]}:${1:-} in
  *:-h | *:--help) usage && exit ;;
  0:* | *:[!-]*) usage >&2 && exit 2 ;;
esac
flags=("$@")

example=$(dirname "$(readlink -f "$0")")
checkout=${example%/examples/consumer}
prefix=$("$checkout/tools/environments/install" build)
scratch=$(mktemp -d)
snapshot=$scratch/sluice
project=$scratch/project

# The pinned Bazel without tools/bazel, so that the project's .bazelrc is all that configures it.
bazel() {
  JAVA_HOME=$prefix/lib/jvm "$prefix/bin/bazel-real" --output_user_root="$prefix/share/bazel" \
    --nosystem_rc --nohome_rc "$1" --config=offline --show_progress_rate_limit=30 \
    --disk_cache="$scratch/cache" "${flags[@]}" "${@:2}"
}

clean_up() {
  if [[ $PWD == "$project" ]]; then bazel clean --expunge 2>/dev/null || true; fi
  rm -rf "$scratch"
}
trap clean_up EXIT

# Commits the working tree to a repository of its own, so that uncommitted changes are tested too.
take_snapshot() {
  local -x GIT_CONFIG_GLOBAL=/dev/null
  git init --quiet "$snapshot"
  git -C "$snapshot" --work-tree="$checkout" add --all
  git -C "$snapshot" -c user.name=test -c user.email=test@localhost commit --quiet --message=Snapshot
  git -C "$snapshot" checkout --quiet .
}

# Puts the example in the project's folder, with no trace of the last mode.
reset_project() {
  find "$project" -mindepth 1 -delete
  cp -R "$snapshot/examples/consumer/." "$project"
  mkdir third_party
  cp -R "$snapshot/third_party/prefix/no_java" third_party/
}

vendor() {
  git -C "$snapshot" archive --prefix=third_party/sluice/ HEAD | tar -x
}

# Replaces the rule that defines Sluice with standard input.
define_sluice() {
  cat - <(sed -n '/^load/,$p' "$example/WORKSPACE") >WORKSPACE
}

# Usage: check_result COMMAND...
check_result() {
  "$@" | tee "$scratch/output"
  grep -qxF 'relu(x * w) = 0 5 0 8' "$scratch/output" || die "the result is wrong"
}

check_program() {
  check_result bazel run //:layer
  # With no GPU the kernel runs as a C++ function, so look for what nvcc made of it.
  if grep -q '^FOUND = True' "$(bazel info output_base)/external/sluice_cuda/toolkit.bzl"; then
    grep -q '^GPU code: [1-9]' "$scratch/output" || die "the kernel was not compiled for the GPU"
  fi
}

test_vendored() {
  vendor
  check_program
}

# The cache folder is still on this machine, so the loader's log must show that nothing came from it.
test_deployed() {
  vendor
  bazel build //:layer_archive
  tar -xf bazel-bin/layer_archive.tar -C "$scratch"
  # With no GPU to use, the program needs OpenBLAS.
  check_result env CUDA_VISIBLE_DEVICES= LD_DEBUG=libs LD_DEBUG_OUTPUT="$scratch/loader" "$scratch/layer/layer"
  grep -q 'calling init: .*/layer/lib/libopenblas' "$scratch"/loader.* || die "OpenBLAS is not the archive's"
  ! grep -F "calling init: $prefix" "$scratch"/loader.* || die "these are not in the archive"
}

test_archive() {
  local rule
  rule=$("$snapshot/tools/release" "$scratch")
  define_sluice <<EOF
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
$rule
EOF
  check_program
}

test_git() {
  define_sluice <<EOF
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(name = "sluice", remote = "file://$snapshot", commit = "$(git -C "$snapshot" rev-parse HEAD)")
EOF
  check_program
}

# Another toolkit changes every command line that has its headers, so this mode builds only a kernel,
# the code that includes them, and a cuda_library.
test_hermetic() {
  vendor
  cat >>WORKSPACE <<EOF
new_local_repository(
    name = "conda_cuda",
    build_file = "//hermetic:toolkit.BUILD",
    path = "$("$checkout/tools/environments/install" oldest)",
)
EOF
  local -x CUDA_HOME=$scratch
  local choice=(--@sluice//third_party/cuda:toolkit=@conda_cuda//:toolkit --@sluice//third_party/cuda:archs=75)
  bazel build "${choice[@]}" //:kernels_fatbin @sluice//stream_executor/cuda/backend \
    @sluice//stream_executor/cuda/blas:kernels_fatbin
  [[ -s bazel-bin/kernels_fatbin_image.fatbin ]] || die "the kernel was not compiled for the GPU"
  bazel aquery "${choice[@]}" 'mnemonic(Nvcc, //:kernels_fatbin_image)' >"$scratch/action"
  grep -q 'PATH=[^ ]*conda_cuda/nvvm/bin' "$scratch/action" || die "another nvcc compiled the kernel"
  bazel cquery "${choice[@]}" 'deps(//:layer)' >"$scratch/dependencies"
  grep -q '^@sluice//stream_executor/cuda/backend' "$scratch/dependencies" || die "CUDA is off"
  ! grep '^@sluice_cuda' "$scratch/dependencies" || die "these are the machine's"

  cat >hermetic/BUILD <<'EOF'
load("@sluice//third_party/cuda:defs.bzl", "cuda_library")
cuda_library(name = "main", srcs = ["main.cu"])
cc_binary(name = "version", deps = [":main"])
EOF
  cat >hermetic/main.cu <<'EOF'
#include <cstdio>
#include <cub/version.cuh>
int main() { std::printf("%d %s\n", CUDART_VERSION, cudaGetErrorName(cudaSuccess)); }
EOF
  [[ $(bazel run "${choice[@]}" //hermetic:version) == '12040 cudaSuccess' ]] ||
    die "a cuda_library does not get the toolkit's headers and runtime"
}

# Expects that building a target fails with a message.
check_refusal() {
  ! bazel build --nobuild "$1" 2>"$scratch/refusal" || die "$1 was not refused"
  grep -qF "$2" "$scratch/refusal" || die "$1 failed for another reason: $(cat "$scratch/refusal")"
}

# New names change every command line, so this mode analyses the whole program but compiles only the
# part of Sluice that uses all three libraries.
test_monorepo() {
  vendor
  # The monorepo's own libraries are copies of those that Sluice would have supplied.
  bazel build --nobuild //:layer
  local external name
  external=$(bazel info output_base)/external
  for name in abseil-cpp protobuf re2; do cp -RL "$external/$name" "$scratch/own_$name"; done
  # It finds its libraries by a relative path, so a copy would not start.
  ln -sf "$prefix/bin/protoc" "$scratch/own_protobuf/protoc"
  sed -i 's/@abseil-cpp/@com_google_absl/' BUILD "$scratch"/own_*/BUILD
  sed -i 's/@sluice/@gpu_runtime/' BUILD
  cp -R monorepo/. .
  ln -s "$scratch"/own_* third_party/

  bazel cquery 'deps(//:layer)' | grep -oE '^@+[^/]+' | tr -d @ | sort -u >"$scratch/repositories"
  for name in com_google_absl com_google_protobuf com_googlesource_code_re2; do
    grep -qx "$name" "$scratch/repositories" || die "the program does not use @$name"
  done
  ! grep -xE 'abseil-cpp|protobuf|re2|sluice' "$scratch/repositories" || die "these are second copies"
  bazel build //:kernels_fatbin
  [[ $(bazel run //options:print) == 'platform: "host"' ]] || die "the options were not parsed"

  sed -i '/name = "com_googlesource_code_re2"/s/re2/unused/' WORKSPACE
  check_refusal //options:print 'Define @com_googlesource_code_re2 before'
  sed -i '/"@abseil-cpp":/d' WORKSPACE
  check_refusal @gpu_runtime//stream_executor 'repo_mapping = {"@abseil-cpp": "@com_google_absl"}'
}

take_snapshot
mkdir "$project"
cd "$project"
for mode in "${modes[@]}"; do
  reset_project
  "test_$mode"
  echo "$mode: passed (at ${SECONDS}s)"
done
