#include "stream_executor/virtual_memory.h"

#include <cstdint>
#include <numeric>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/conformance/kernels_fatbin.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/launch_config.h"
#include "stream_executor/module.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::conformance {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Positions and sizes are in units of the granularity. Each case unmaps what it maps.
class VirtualMemoryConformance : public test::DeviceTest {
 protected:
  static constexpr uint64_t kReservedUnits = 8;

  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const absl::StatusOr<VirtualMemory*> memory = executor_->GetVirtualMemory();
    if (MayLackParts() && absl::IsUnimplemented(memory.status())) {
      GTEST_SKIP() << memory.status().message();
    }
    ASSERT_OK_AND_ASSIGN(memory_, memory);
    unit_ = memory_->granularity();
    ASSERT_OK_AND_ASSIGN(base_, memory_->Reserve(kReservedUnits * unit_));
  }

  void TearDown() override {
    if (base_ == nullptr) return;
    for (const PhysicalPage& page : pages_) EXPECT_OK(memory_->ReleasePage(page));
    EXPECT_OK(memory_->Unreserve(base_, kReservedUnits * unit_));
  }

  PhysicalPage NewPage(uint64_t units) {
    const absl::StatusOr<PhysicalPage> page = memory_->CreatePage(units * unit_);
    EXPECT_OK(page);
    return page.ok() ? pages_.emplace_back(*page) : PhysicalPage{};
  }

  void* At(uint64_t position) const { return static_cast<char*>(base_) + position * unit_; }

  DeviceMemory<float> View(uint64_t position, uint64_t units) const {
    return DeviceMemory<float>::Adopt(static_cast<float*>(At(position)),
                                      units * unit_ / sizeof(float));
  }

  uint64_t FreeBytes() { return executor_->GetMemoryInfo().value_or(MemoryInfo{}).free_bytes; }

  VirtualMemory* memory_ = nullptr;
  uint64_t unit_ = 0;
  void* base_ = nullptr;
  std::vector<PhysicalPage> pages_;
};

TEST_F(VirtualMemoryConformance, CopiesFillsAndKernelsSpanPagesOfMixedSizes) {
  EXPECT_EQ(unit_ & (unit_ - 1), 0);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(base_) % unit_, 0);
  ASSERT_OK_AND_ASSIGN(const Module module, executor_->LoadModule(KernelsFatbin()));
  ASSERT_OK_AND_ASSIGN(const auto axpy, module.GetKernel("Axpy", Axpy));
  ASSERT_OK(memory_->Map(At(1), {NewPage(1), NewPage(2)}));
  ASSERT_OK(memory_->Map(At(4), {NewPage(1)}));
  const DeviceMemory<float> all = View(1, 4);
  std::vector<float> values(all.size());
  std::iota(values.begin(), values.end(), 0.0F);
  ASSERT_OK(stream_->CopyToDevice(values, all));
  EXPECT_EQ(Download(all), values);

  const auto count = static_cast<int64_t>(all.size());
  ASSERT_OK(stream_->Fill(all, 2));
  ASSERT_OK(stream_->Launch(axpy, LaunchConfig::ForElements(count), 3, all, all, count));
  EXPECT_EQ(Download(all), std::vector<float>(count, 8));
  EXPECT_OK(memory_->Unmap(At(1), 4 * unit_));
}

TEST_F(VirtualMemoryConformance, AnImportedPageIsTheExportedOneAndOutlivesIt) {
  ASSERT_OK_AND_ASSIGN(const PhysicalPage page, memory_->CreateExportablePage(2 * unit_));
  const absl::StatusOr<FileDescriptor> exported = memory_->ExportPage(page);
  if (MayLackParts() && absl::IsUnimplemented(exported.status())) {
    pages_.push_back(page);
    GTEST_SKIP() << exported.status().message();
  }
  ASSERT_OK(exported);
  ASSERT_OK_AND_ASSIGN(pages_.emplace_back(), memory_->ImportPage(*exported, page.bytes));
  ASSERT_OK(memory_->Map(At(0), {page, pages_.back()}));
  ASSERT_OK(stream_->Fill(View(0, 2), 3));
  ASSERT_OK(stream_->Synchronize());
  ASSERT_OK(memory_->Unmap(At(0), page.bytes));
  ASSERT_OK(memory_->ReleasePage(page));
  EXPECT_THAT(Download(View(2, 2)), Each(3));
  EXPECT_OK(memory_->Unmap(At(2), page.bytes));
}

TEST_F(VirtualMemoryConformance, APageKeepsItsContentsWhenMoved) {
  const PhysicalPage middle = NewPage(1);
  ASSERT_OK(memory_->Map(At(0), {NewPage(1), middle, NewPage(1)}));
  ASSERT_OK(stream_->Fill(View(0, 3), 1));
  ASSERT_OK(stream_->Fill(View(1, 1), 2));
  ASSERT_OK(stream_->Synchronize());
  ASSERT_OK(memory_->Unmap(At(1), unit_));
  ASSERT_OK(memory_->Map(At(3), {middle}));
  EXPECT_THAT(Download(View(0, 1)), Each(1));
  EXPECT_THAT(Download(View(2, 1)), Each(1));
  EXPECT_THAT(Download(View(3, 1)), Each(2));
  EXPECT_OK(memory_->Unmap(At(0), unit_));
  EXPECT_OK(memory_->Unmap(At(2), 2 * unit_));
}

TEST_F(VirtualMemoryConformance, TwoAddressesOfOnePageAgreeInStreamOrder) {
  const PhysicalPage page = NewPage(1);
  ASSERT_OK(memory_->Map(At(0), {page}));
  ASSERT_OK(stream_->Fill(View(0, 1), 1));
  ASSERT_OK(memory_->Map(At(5), {page}));
  ASSERT_OK(stream_->Fill(*View(5, 1).Slice(1, 1), 2));
  ASSERT_OK(stream_->Fill(*View(0, 1).Slice(2, 1), 3));
  ASSERT_OK(other_stream_->WaitFor(*stream_));
  EXPECT_THAT(Download(*View(0, 1).Slice(0, 3), other_stream_.get()), ElementsAre(1, 2, 3));
  ASSERT_OK(memory_->Unmap(At(0), unit_));
  EXPECT_THAT(Download(*View(5, 1).Slice(0, 3)), ElementsAre(1, 2, 3));
  EXPECT_OK(memory_->Unmap(At(5), unit_));
}

TEST_F(VirtualMemoryConformance, PagesAreChargedToTheDeviceAndAddressesAreNot) {
  // Loose, because a real driver takes memory for its own tables.
  constexpr uint64_t kBytes = uint64_t{1} << 30;
  const uint64_t before = FreeBytes();
  ASSERT_OK_AND_ASSIGN(void* const addresses, memory_->Reserve(16 * kBytes));
  EXPECT_GT(FreeBytes(), before - kBytes / 4);
  ASSERT_OK_AND_ASSIGN(const PhysicalPage page, memory_->CreatePage(kBytes));
  EXPECT_LT(FreeBytes(), before - kBytes / 4 * 3);
  EXPECT_OK(memory_->ReleasePage(page));
  EXPECT_GT(FreeBytes(), before - kBytes / 4);
  EXPECT_OK(memory_->Unreserve(addresses, 16 * kBytes));
}

TEST_F(VirtualMemoryConformance, RunningOutIsAStatusAndTheNextRequestWorks) {
  const uint64_t too_much = 2 * executor_->description().memory_bytes / unit_ * unit_;
  EXPECT_ERROR(memory_->CreatePage(too_much), kResourceExhausted, "");
  EXPECT_ERROR(memory_->CreatePage(-unit_), kResourceExhausted, "");
  EXPECT_ERROR(memory_->Reserve(-unit_), kResourceExhausted, "");
  ASSERT_OK(memory_->Map(At(0), {NewPage(1)}));
  ASSERT_OK(stream_->Fill(View(0, 1), 3));
  EXPECT_THAT(Download(View(0, 1)), Each(3));
  EXPECT_OK(memory_->Unmap(At(0), unit_));
}

}  // namespace
}  // namespace sluice::conformance
