#include "stream_executor/cuda/driver_problem.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "cuda.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/blas.h"
#include "stream_executor/cuda/driver.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/cuda/installation.h"
#include "stream_executor/cuda/test_fatbin.h"
#include "stream_executor/cuda/test_ptx.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::cuda {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

absl::Status Open(const std::string& library) {
  SLUICE_ASSIGN_OR_RETURN(const GetProcAddressFunction get_address, OpenDriver(library));
  return Driver::Load(get_address).status();
}

absl::Status StartFake(FakeCudaOptions options, CUresult init_result = CUDA_SUCCESS) {
  SLUICE_ASSIGN_OR_RETURN(const auto fake, FakeCuda::Create(std::move(options)));
  fake->FailCall("cuInit", 1, init_result);
  return fake->platform().GetExecutor(0).status();
}

TEST(DriverProblemTest, NoLibrary) {
  const absl::Status status = Open("libabsent.so.1");
  EXPECT_EQ(GetDriverProblem(status), DriverProblem::kNoLibrary);
  EXPECT_ERROR(status, kUnavailable, "libabsent.so.1: cannot open");
}

TEST(DriverProblemTest, AStubThatWritesNoOutput) {
  auto stub = [](const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
    return CUDA_ERROR_STUB_LIBRARY;
  };
  EXPECT_EQ(GetDriverProblem(Driver::Load(stub).status()), DriverProblem::kStubLibrary);
  EXPECT_ERROR(Driver::Load(stub), kUnavailable, "Take the stubs folder out");
}

TEST(DriverProblemTest, TooOld) {
  const absl::Status status = Open("stream_executor/cuda/libold_driver.so.470.82");
  EXPECT_EQ(GetDriverProblem(status), DriverProblem::kTooOld);
  EXPECT_ERROR(status, kFailedPrecondition, "libold_driver.so.470.82 for CUDA 11.8");
  EXPECT_THAT(status.message(), AllOf(HasSubstr("needs CUDA 12.0"), HasSubstr("Upgrade")));
  EXPECT_EQ(GetDriverProblem(StartFake({.driver_version = 11080})), DriverProblem::kTooOld);
}

TEST(DriverProblemTest, OnlyAnEarlierMajorVersionIsTooOldForAToolkit) {
  const Installation found{"/lib/libcuda.so.550.54", 12040, "550.54"};
  EXPECT_OK(found.CheckSupportsToolkit(12000));
  EXPECT_OK(found.CheckSupportsToolkit(12090));
  EXPECT_ERROR(found.CheckSupportsToolkit(13000), kFailedPrecondition,
               "CUDA 13.0, which this program was built with. Found /lib/libcuda.so.550.54 for "
               "CUDA 12.4, and kernel module 550.54. Upgrade the driver to release 580 or later, "
               "or build with a CUDA 12 toolkit.");
}

TEST(DriverProblemTest, KernelsAndBlasSayIfTheDriverIsTooOldForTheBuild) {
  for (const int version : {12040, CUDA_VERSION / 1000 * 1000}) {
    SCOPED_TRACE(version);
    std::optional<DriverProblem> problem;
    if (version / 1000 < CUDA_VERSION / 1000) problem = DriverProblem::kTooOld;
    ASSERT_OK_AND_ASSIGN(const auto fake, FakeCuda::Create({.driver_version = version}));
    ASSERT_OK_AND_ASSIGN(Executor* const executor, fake->platform().GetExecutor(0));
    EXPECT_OK(executor->Allocate<int>(1));
    EXPECT_EQ(GetDriverProblem(Blas::Create(*executor).status()), problem);

    auto refuse = [&](absl::string_view image, CUresult error) {
      fake->FailCall("cuModuleLoadDataEx", 1, error);
      const absl::Status status = executor->LoadModule(image).status();
      EXPECT_THAT(status.message(), HasSubstr("cuModuleLoadDataEx failed"));
      return GetDriverProblem(status);
    };
    EXPECT_EQ(refuse(TestFatbin(), CUDA_ERROR_INVALID_IMAGE), problem);
    EXPECT_EQ(refuse(TestFatbin(), CUDA_ERROR_NO_BINARY_FOR_GPU), problem);
    EXPECT_EQ(refuse(TestPtx(), CUDA_ERROR_UNSUPPORTED_PTX_VERSION), problem);
    EXPECT_EQ(refuse(TestPtx(), CUDA_ERROR_INVALID_PTX), std::nullopt);
    EXPECT_EQ(refuse(TestFatbin(), CUDA_ERROR_OUT_OF_MEMORY), std::nullopt);
    EXPECT_OK(executor->LoadModule(TestPtx())) << "what the driver takes is not refused";
    EXPECT_OK(fake->Finish());
  }
}

TEST(DriverProblemTest, Mismatch) {
  const absl::Status status = StartFake({}, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_EQ(GetDriverProblem(status), DriverProblem::kKernelModuleMismatch);
  EXPECT_ERROR(status, kFailedPrecondition, "for CUDA 13.0");
}

TEST(DriverProblemTest, NoDevice) {
  const absl::Status status = StartFake({.device_count = 0, .driver_version = 12040});
  EXPECT_EQ(GetDriverProblem(status), DriverProblem::kNoDevice);
  EXPECT_ERROR(status, kUnavailable, "for CUDA 12.4");
}

TEST(DriverProblemTest, TheChildOfAnotherCudaUserIsToldOfFork) {
  const absl::Status status = StartFake({}, CUDA_ERROR_NOT_INITIALIZED);
  EXPECT_EQ(GetDriverProblem(status), std::nullopt);
  EXPECT_ERROR(status, kFailedPrecondition, "after fork");
}

TEST(DriverProblemTest, TheRemedyFitsWhatWasFound) {
  const Installation found{"/lib/libcuda.so.580.95.05", 13000, "580.178.04", "7"};
  EXPECT_THAT(found.Explain(DriverProblem::kKernelModuleMismatch).message(),
              HasSubstr("Found /lib/libcuda.so.580.95.05 for CUDA 13.0, and kernel module "
                        "580.178.04. After an upgrade, reboot."));
  EXPECT_THAT(found.Explain(DriverProblem::kNoDevice).message(),
              HasSubstr("CUDA_VISIBLE_DEVICES is '7'"));
  EXPECT_THAT(Installation{}.Explain(DriverProblem::kNoLibrary).message(),
              HasSubstr("no kernel module. Install a driver"));
  EXPECT_THAT(
      Installation{.kernel_module_version = "580.1"}.Explain(DriverProblem::kNoLibrary).message(),
      HasSubstr("start the container with its GPUs"));
}

}  // namespace
}  // namespace sluice::cuda
