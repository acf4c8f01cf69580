#include "stream_executor/cuda/driver.h"

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/cuda/test_fatbin.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

absl::Status StartWith(FakeCudaOptions options) {
  SLUICE_ASSIGN_OR_RETURN(auto fake, FakeCuda::Create(std::move(options)));
  return fake->platform().GetExecutor(0).status();
}

TEST(DriverTest, LoadsFromTheOldestAndTheNewestDriver) {
  EXPECT_OK(StartWith({.driver_version = 12000}));
  EXPECT_OK(StartWith({.driver_version = 13000}));
}

TEST(DriverTest, NamesAMissingFunction) {
  EXPECT_ERROR(StartWith({.missing_functions = {"cuMemAlloc"}}), kFailedPrecondition, "cuMemAlloc");
}

TEST(DriverTest, TriesAgainAfterAFailedStart) {
  ASSERT_OK_AND_ASSIGN(auto fake, FakeCuda::Create());
  fake->FailCall("cuInit", 1, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_ERROR(fake->platform().DeviceCount(), kFailedPrecondition,
               "cuInit failed with error (803)");
  fake->FailCall("cuDevicePrimaryCtxRetain", 1, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_ERROR(fake->platform().GetExecutor(0), kResourceExhausted, "CUDA_ERROR_OUT_OF_MEMORY");
  EXPECT_OK(fake->platform().GetExecutor(0));
  EXPECT_OK(fake->Finish());
}

TEST(DriverTest, RetainsAContextOnlyForADeviceInUse) {
  ASSERT_OK_AND_ASSIGN(auto fake, FakeCuda::Create({.device_count = 4}));
  EXPECT_EQ(fake->CallCount(), 0);
  for (int i = 0; i < 4; ++i) ASSERT_OK(fake->platform().DescribeDevice(i));
  EXPECT_EQ(fake->resources().contexts, 0);
  ASSERT_OK(fake->platform().GetExecutor(2));
  ASSERT_OK_AND_ASSIGN(Executor* const executor, fake->platform().GetExecutor(2));
  EXPECT_EQ(fake->CallCount("cuDevicePrimaryCtxRetain"), 1);
  EXPECT_EQ(executor->description().uuid, "GPU-02000000-fafa-fafa-fafa-fafafafafafa");
  EXPECT_EQ(executor->description().pci_bus_id, "0000:1c:00.0");
  EXPECT_EQ(executor->description().compute_capability.major, 9);
  EXPECT_OK(fake->Finish());
}

TEST(DriverTest, ChecksKernelParametersWhereTheDriverCan) {
  for (const int version : {12000, 12040}) {
    ASSERT_OK_AND_ASSIGN(auto fake, FakeCuda::Create({.driver_version = version}));
    fake->RegisterKernel("Store", +[](int*, int) {});
    ASSERT_OK_AND_ASSIGN(Executor* const executor, fake->platform().GetExecutor(0));
    ASSERT_OK_AND_ASSIGN(const Module module, executor->LoadModule(TestFatbin()));
    EXPECT_OK(module.GetKernel<int*, int>("Store"));
    const absl::Status mistyped = module.GetKernel<int*, double>("Store").status();
    if (version == 12000) {
      EXPECT_OK(mistyped);
    } else {
      EXPECT_ERROR(mistyped, kInvalidArgument, "parameter 2 of kernel 'Store' has 4 bytes, not 8");
      EXPECT_ERROR((module.GetKernel<int*, int, int>("Store")), kInvalidArgument,
                   "2 parameters, not 3");
    }
  }
}

TEST(DriverTest, ReportsDevicesThatAreNotPeers) {
  ASSERT_OK_AND_ASSIGN(auto fake, FakeCuda::Create({.device_count = 2, .peer_access = false}));
  ASSERT_OK_AND_ASSIGN(Executor* const first, fake->platform().GetExecutor(0));
  ASSERT_OK_AND_ASSIGN(Executor* const second, fake->platform().GetExecutor(1));
  EXPECT_FALSE(first->CanAccessPeer(*second).value_or(true));
  EXPECT_ERROR(first->EnablePeerAccess(*second), kFailedPrecondition, "CUDA device 1");
}

}  // namespace
}  // namespace sluice::cuda
