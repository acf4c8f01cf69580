#include "common_runtime/interop/dlpack.h"

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "common_runtime/interop/dlpack_abi.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/conformance/device_fixture.h"
#include "stream_executor/float16.h"
#include "stream_executor/testing/gate.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

static_assert(sizeof(dlpack::Tensor) == 48 && offsetof(dlpack::Versioned, tensor) == 32);

dlpack::Versioned& Inside(DLManagedTensorVersioned* tensor) {
  return *reinterpret_cast<dlpack::Versioned*>(tensor);
}

class DlpackTest : public test::DeviceTest {
 protected:
  std::shared_ptr<Buffer<float>> Counting(int count) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), 0);
    auto buffer = std::make_shared<Buffer<float>>(executor_->Allocate<float>(count).value());
    EXPECT_OK(stream_->CopyToDevice(values, *buffer));
    return buffer;
  }
};

TEST(DlpackTypeTest, HasTheStandardsCodes) {
  using testing::FieldsAre;
  EXPECT_THAT(DlpackType::Of<int64_t>(), FieldsAre(0, 64));
  EXPECT_THAT(DlpackType::Of<uint8_t>(), FieldsAre(1, 8));
  EXPECT_THAT(DlpackType::Of<Half>(), FieldsAre(2, 16));
  EXPECT_THAT(DlpackType::Of<BFloat16>(), FieldsAre(4, 16));
  EXPECT_THAT(DlpackType::Of<std::complex<double>>(), FieldsAre(5, 128));
  EXPECT_THAT(DlpackType::Of<bool>(), FieldsAre(6, 8));
}

TEST_F(DlpackTest, ATensorComesBackWithItsLayoutInEitherVersion) {
  const auto buffer = Counting(12);
  ASSERT_OK_AND_ASSIGN(auto* const compact, ExportDlpack(buffer, {{3, 4}}, *stream_, nullptr));
  ASSERT_OK_AND_ASSIGN(const auto whole, DlpackTensor::Import(compact, *stream_));
  EXPECT_THAT(whole.layout().strides, ElementsAre(4, 1));
  EXPECT_ERROR(whole.View<int32_t>(), kInvalidArgument, "type code 2");

  ASSERT_OK_AND_ASSIGN(auto* const strided, ExportDlpack<DLManagedTensor>(
                                                buffer, {{2, 2}, {1, 4}, 5}, *stream_, nullptr));
  ASSERT_OK_AND_ASSIGN(const auto part, DlpackTensor::Import(strided, *stream_));
  ASSERT_OK_AND_ASSIGN(const auto view, part.View<float>());
  std::vector<float> values(view.size());
  ASSERT_OK(stream_->CopyToHost(view, absl::MakeSpan(values)));
  EXPECT_THAT(values, ElementsAre(5, 6, 7, 8, 9, 10));

  ASSERT_OK_AND_ASSIGN(auto* const empty, ExportDlpack(buffer, {{0, 99}}, *stream_, nullptr));
  EXPECT_TRUE(DlpackTensor::Import(empty, *stream_)->View<float>()->empty());
}

TEST_F(DlpackTest, TheConsumerWaitsForTheProducerAndTheMemoryForTheConsumer) {
  constexpr int kCount = 1 << 18;
  ASSERT_OK_AND_ASSIGN(const auto allocator, CreatePagedAllocator(*executor_));
  ASSERT_OK_AND_ASSIGN(const std::shared_ptr<Stream> consumer, executor_->CreateStream());
  ASSERT_OK_AND_ASSIGN(const auto copy, executor_->Allocate<float>(kCount));
  auto buffer =
      std::make_shared<Buffer<float>>(allocator->Allocate<float>(kCount, *stream_).value());
  test::Gate producer_gate(*stream_);
  ASSERT_OK(stream_->Fill(*buffer, 7.0F));
  ASSERT_OK_AND_ASSIGN(auto* const tensor,
                       ExportDlpack(std::move(buffer), {{kCount}}, *stream_, consumer));
  test::ExpectStalled(*consumer);
  producer_gate.Open();

  // The other library's work, of which Sluice sees nothing.
  const auto theirs =
      DeviceMemory<float>::Adopt(static_cast<float*>(Inside(tensor).tensor.data), kCount);
  test::Gate consumer_gate(*consumer);
  ASSERT_OK(consumer->Copy(theirs, copy));
  Inside(tensor).deleter(&Inside(tensor));
  EXPECT_EQ(allocator->stats().bytes_in_use, 0);
  ASSERT_OK(stream_->Synchronize());
  ASSERT_OK_AND_ASSIGN(const auto next, allocator->Allocate<float>(kCount, *stream_));
  EXPECT_NE(next.data(), theirs.data());
  consumer_gate.Open();
  std::vector<float> values(kCount);
  ASSERT_OK(consumer->CopyToHost(copy, absl::MakeSpan(values)));
  EXPECT_THAT(values, Each(7));
}

TEST_F(DlpackTest, AnImportedTensorGoesBackAfterTheWorkThatUsesIt) {
  StopCheckingRaces();  // It uses a stale view.
  auto buffer = Counting(4);
  const std::weak_ptr<void> watched = buffer;
  ASSERT_OK_AND_ASSIGN(auto* const given,
                       ExportDlpack(std::move(buffer), {{4}}, *stream_, nullptr));
  ASSERT_OK_AND_ASSIGN(const auto other, executor_->CreateStream());
  test::Gate gate(*other);
  DeviceMemory<float> view;
  {
    ASSERT_OK_AND_ASSIGN(const auto tensor, DlpackTensor::Import(given, *stream_));
    view = tensor.View<float>().value();
    ASSERT_OK(other->Fill(view, 1.0F));
  }
  ASSERT_OK(stream_->Synchronize());
  EXPECT_FALSE(watched.expired());
  EXPECT_ERROR(stream_->Fill(view, 2.0F), kFailedPrecondition, "freed");
  gate.Open();
  ASSERT_OK(executor_->Synchronize());
  EXPECT_TRUE(watched.expired());
}

TEST_F(DlpackTest, AnyStreamThatUsesAnImportFollowsItsProducer) {
  const auto buffer = Counting(4);
  ASSERT_OK_AND_ASSIGN(auto* const given, ExportDlpack(buffer, {{4}}, *stream_, nullptr));
  // The race checker cannot know of another library's order.
  StopCheckingRaces();
  test::Gate gate(*stream_);
  ASSERT_OK_AND_ASSIGN(const auto tensor, DlpackTensor::Import(given, *stream_));
  ASSERT_OK(other_stream_->Fill(tensor.View<float>().value(), 1.0F));
  test::ExpectStalled(*other_stream_);
}

// These two matter under the race checker.
TEST_F(DlpackTest, AnExportIsAWriteUnlessItIsConst) {
  auto fresh = std::make_shared<Buffer<float>>(executor_->Allocate<float>(4).value());
  ASSERT_OK_AND_ASSIGN(auto* const output, ExportDlpack(fresh, {{4}}, *stream_, nullptr));
  EXPECT_EQ(Inside(output).flags, 0);
  Inside(output).deleter(&Inside(output));
  ASSERT_OK_AND_ASSIGN(const auto copy, executor_->Allocate<float>(4));
  ASSERT_OK(other_stream_->Copy(*fresh, copy));
  ASSERT_OK_AND_ASSIGN(auto* const input, ExportDlpack(std::shared_ptr<const Buffer<float>>(fresh),
                                                       {{4}}, *stream_, nullptr));
  EXPECT_EQ(Inside(input).flags, dlpack::kReadOnlyFlag);
  Inside(input).deleter(&Inside(input));
}

TEST_F(DlpackTest, AProducerMayReuseTheAddressOfATensorThatHasGoneBack) {
  const auto buffer = Counting(4);
  for (Stream* stream : {stream_.get(), other_stream_.get()}) {
    ASSERT_OK_AND_ASSIGN(auto* const given, ExportDlpack(buffer, {{4}}, *stream, nullptr));
    ASSERT_OK(stream->Fill(DlpackTensor::Import(given, *stream)->View<float>().value(), 1.0F));
    while (buffer.use_count() > 1) ASSERT_OK(executor_->Allocate<char>(1));
  }
  EXPECT_THAT(Download(buffer->view()), Each(1));
}

TEST_F(DlpackTest, WhatCannotBePassedIsNamedAndStaysTheCallers) {
  const auto buffer = Counting(12);
  EXPECT_ERROR(ExportDlpack(buffer, {{3, 4}, {}, 1}, *stream_, nullptr), kOutOfRange, "");
  EXPECT_ERROR(ExportDlpack(buffer, {{-1}}, *stream_, nullptr), kInvalidArgument, "negative size");
  EXPECT_ERROR(ExportDlpack(buffer, {{3, 4}, {1}}, *stream_, nullptr), kInvalidArgument,
               "for each");
  EXPECT_ERROR(ExportDlpack(buffer, {{INT64_MAX, 9}}, *stream_, nullptr), kInvalidArgument,
               "64 bits");

  ASSERT_OK_AND_ASSIGN(auto* const tensor, ExportDlpack(buffer, {{3, 4}}, *stream_, nullptr));
  auto import_with = [&](auto& field, auto value) {
    const auto original = std::exchange(field, value);
    absl::StatusOr<DlpackTensor> result = DlpackTensor::Import(tensor, *stream_);
    field = original;
    return result;
  };
  dlpack::Versioned& inside = Inside(tensor);
  EXPECT_ERROR(import_with(inside.major_version, 2), kInvalidArgument, "version 2");
  EXPECT_ERROR(import_with(inside.tensor.device_type, dlpack::kOther), kInvalidArgument, "type 12");
  EXPECT_ERROR(import_with(inside.tensor.bits, 4), kInvalidArgument, "4 bits");
  EXPECT_ERROR(import_with(inside.tensor.strides[0], -4), kInvalidArgument, "negative stride");
  EXPECT_ERROR(import_with(inside.tensor.data, nullptr), kInvalidArgument, "no data");
  EXPECT_EQ(buffer.use_count(), 2);
  ASSERT_OK_AND_ASSIGN(const auto read_only, import_with(inside.flags, dlpack::kReadOnlyFlag));
  EXPECT_ERROR(read_only.View<float>(), kInvalidArgument, "read-only");
  EXPECT_OK(read_only.View<const float>());
}

}  // namespace
}  // namespace sluice
