"""Runs a suite of DeviceTest cases on each back end."""

load("@rules_cc//cc:cc_test.bzl", "cc_test")
load("//third_party/cuda:defs.bzl", "gpu_test")

def backend_tests(name, cases, size = "small", real_cases = []):
    """Defines the test_suite `x_tests`, of `x_host_test`, `x_fake_test` and `x_gpu_test`.

    The first two are tagged `races`, as is any other test that uses DeviceTest without a GPU. Only
    those read SLUICE_CHECK_RACES, so CI runs only those again under the race checker.

    Args:
      name: The suite's name, which ends in `_tests`.
      cases: An alwayslink cc_library of test cases.
      size: Of the Host and fake tests.
      real_cases: More such libraries, which the fake driver cannot run.
    """
    stem = name.removesuffix("_tests")
    deps = [cases, Label("@googletest//:gtest_main")]
    native.test_suite(name = name, tests = [stem + "_%s_test" % on for on in ["host", "fake", "gpu"]])
    cc_test(name = stem + "_host_test", size = size, tags = ["races"], deps = deps + real_cases + [Label("//stream_executor/conformance:on_host")])
    cc_test(name = stem + "_fake_test", size = size, tags = ["fake", "races"], deps = deps + [Label("//stream_executor/conformance:on_fake")])
    gpu_test(name = stem + "_gpu_test", deps = deps + real_cases + [Label("//stream_executor/conformance:on_gpu")])
