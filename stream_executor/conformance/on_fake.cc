// Runs DeviceTest suites on the CUDA back end over the fake driver. Each test also fails if it has
// misused the driver or leaked.

#include <memory>

#include "absl/status/statusor.h"
#include "stream_executor/conformance/conformance.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/cuda/fake/fake_cuda.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/status_matchers.h"

namespace {

// A twin is a plain function, and there is one fake at a time.
sluice::cuda::FakeCuda* faulting = nullptr;

}  // namespace

absl::StatusOr<std::shared_ptr<sluice::Platform>> sluice::conformance::CreatePlatform() {
  test::DeviceTest::RequireEveryPart();
  SLUICE_ASSIGN_OR_RETURN(std::shared_ptr<cuda::FakeCuda> fake,
                          cuda::FakeCuda::Create({.device_count = 4}));
  fake->RegisterGlobal("coefficients", coefficients);
  fake->RegisterGlobal("total", total);
  fake->RegisterKernel("AddCoefficientsToTotal", AddCoefficientsToTotal);
  fake->RegisterKernel("AddTerms", AddTerms);
  fake->RegisterKernel("Axpy", Axpy);
  fake->RegisterKernel("DoNothing", DoNothing);
  fake->RegisterKernel("FloatToHalf", FloatToHalf);
  fake->RegisterKernel("HalfToFloat", HalfToFloat);
  fake->RegisterKernel("FloatToBFloat16", FloatToBFloat16);
  fake->RegisterKernel("BFloat16ToFloat", BFloat16ToFloat);
  fake->RegisterKernel("FloatToE4M3", FloatToE4M3);
  fake->RegisterKernel("E4M3ToFloat", E4M3ToFloat);
  fake->RegisterKernel("FloatToE5M2", FloatToE5M2);
  fake->RegisterKernel("E5M2ToFloat", E5M2ToFloat);
  fake->RegisterKernel("ReverseAcrossBlocks", ReverseAcrossBlocks);
  fake->RegisterKernel("ReverseAndAdd", ReverseAndAdd);
  fake->RegisterKernel("ReverseInSharedMemory", ReverseInSharedMemory);
  fake->RegisterKernel("StoreArguments", StoreArguments);
  fake->RegisterKernel("StoreClusterShape", StoreClusterShape);
  fake->RegisterKernel("StoreShape", StoreShape);
  faulting = fake.get();
  fake->RegisterKernel(
      "Fault", +[] { EXPECT_OK(faulting->FailDevice(0, CUDA_ERROR_ILLEGAL_ADDRESS)); });
  return std::shared_ptr<Platform>(&fake->platform(),
                                   [fake](Platform*) { EXPECT_OK(fake->Finish()); });
}
