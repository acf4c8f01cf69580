"""What a WORKSPACE that depends on Sluice loads. See docs/depending.md."""

load("//third_party/cuda:installation.bzl", "cuda_installation")
load("//third_party/prefix:missing.bzl", "define_missing_repositories")

# buildifier: disable=unnamed-macro
def sluice_deps():
    """Finds the CUDA toolkit, and defines each repository that Sluice needs and the workspace lacks.

    Call it after the workspace's own repositories. It follows the `repo_mapping` that Sluice was
    given, and installs nothing until a target needs it.
    """
    define_missing_repositories()
    if not native.existing_rule("sluice_cuda"):
        cuda_installation(name = "sluice_cuda")
