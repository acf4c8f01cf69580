name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Install the CUDA toolkit
        run: |
          conda create --yes --quiet --prefix "$RUNNER_TEMP/cuda" --override-channels \
            --channel conda-forge cuda-version=13.0 cuda-nvcc cuda-nvtx-dev libcublas-dev libcufft-dev
          echo "CUDA_HOME=$RUNNER_TEMP/cuda" >>"$GITHUB_ENV"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/sluice/torch-*
          key: torch-${{ hashFiles('tools/torch_releases.py') }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/sluice/models
          key: models-${{ hashFiles('examples/server/test/reference.json') }}
      - run: .ci/run

  gpu:
    # Not for pull requests, which would run a stranger's code on the runner.
    if: vars.HAS_GPU_RUNNER == 'true' && github.event_name == 'push'
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: tools/bazel test --config=gpu_ci //...
      - run: tools/bazel run --config=gpu_ci //tools:sluice -- doctor
      - name: Test the wheel under PyTorch
        run: |
          tools/wheel "$RUNNER_TEMP/wheel"
          python3 -m pip install --no-index --target "$RUNNER_TEMP/site" "$RUNNER_TEMP"/wheel/*.whl
          for test in python/tests/{torch,process,pool}_gpu_test.py; do
            PYTHONPATH=$RUNNER_TEMP/site python3 "$test"
          done
