#pragma once

#include <memory>
#include <optional>
#include <type_traits>
#include <vector>

#include "gtest/gtest.h"
#include "stream_executor/buffer.h"
#include "stream_executor/checker/race_checker.h"
#include "stream_executor/device_memory.h"
#include "stream_executor/executor.h"
#include "stream_executor/memory_kind.h"
#include "stream_executor/platform.h"
#include "stream_executor/stream.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice::test {

// A fixture with two streams on device 0 of the platform that the test binary links: see
// conformance::CreatePlatform. It skips if that platform is Unavailable here, unless
// SLUICE_REQUIRE_GPU is set; any other error fails.
//
// If SLUICE_CHECK_RACES is set, a test also fails on any finding of a RaceChecker.
class DeviceTest : public testing::Test {
 public:
  // The hooks for Sluice's own platforms call this, so that no case skips for a missing part.
  static void RequireEveryPart() { requires_every_part_ = true; }

 protected:
  ~DeviceTest() override;
  void SetUp() override;

  // Whether a case may skip because the platform has no plugin, or lacks an optional part of
  // backend.h. Only a user's platform may.
  static bool MayLackParts() { return !requires_every_part_; }

  // For a test that commits on purpose what the checker reports, or that an observer would disturb.
  void StopCheckingRaces() { race_checker_.reset(); }

  // Device 1, or null if there is none.
  Executor* SecondDevice();

  template <typename T>
  Buffer<T> Upload(const std::vector<T>& values, MemoryKind kind = MemoryKind::kDevice) {
    auto buffer = executor_->Allocate<T>(values.size(), kind);
    EXPECT_OK(buffer);
    if (!buffer.ok()) return {};
    EXPECT_OK(stream_->CopyToDevice(values, *buffer));
    EXPECT_OK(stream_->Synchronize());
    return *std::move(buffer);
  }

  // Reads on `stream_` unless told otherwise.
  template <typename T>
  std::vector<std::remove_const_t<T>> Download(const DeviceMemory<T>& view, Stream* on = nullptr) {
    std::vector<std::remove_const_t<T>> values(view.size());
    EXPECT_OK((on != nullptr ? *on : *stream_).CopyToHost(view, values));
    return values;
  }

  std::shared_ptr<Platform> platform_;
  Executor* executor_ = nullptr;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Stream> other_stream_;

 private:
  static inline bool requires_every_part_ = false;

  std::optional<RaceChecker> race_checker_;
};

}  // namespace sluice::test
