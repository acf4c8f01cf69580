#include "stream_executor/core/memory/regions.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/numeric/bits.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "stream_executor/backend.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/core/device/device_link.h"
#include "stream_executor/core/order/reclaimer.h"
#include "stream_executor/memory_kind.h"

namespace sluice::internal {
namespace {

// A region is larger than its request by this share at most.
constexpr uint64_t kShareOfSlack = 8;
constexpr uint64_t kLargestSizeStep = uint64_t{32} << 20;
constexpr uint64_t kMostSpareBytes = uint64_t{1} << 30;

const void* SpareTypeOf(MemoryKind kind) {
  static constexpr std::array<char, 3> kTypes{};
  return &kTypes[static_cast<int>(kind)];
}

uint64_t SaturatingAdd(uint64_t a, uint64_t b) { return a + std::min(b, UINT64_MAX - a); }

uint64_t RoundUpToSizeStep(uint64_t bytes) {
  const uint64_t step =
      std::clamp<uint64_t>(absl::bit_floor(bytes) / kShareOfSlack, 1, kLargestSizeStep);
  return SaturatingAdd(bytes, (step - bytes % step) % step);
}

class SpareRegion final : public Spare {
 public:
  SpareRegion(ExecutorBackend& backend, MemoryKind kind, void* address, uint64_t bytes,
              absl::AnyInvocable<void() &&> on_gone)
      : backend_(backend),
        kind_(kind),
        address_(address),
        bytes_(bytes),
        on_gone_(std::move(on_gone)) {}

  ~SpareRegion() override {
    if (address_ != nullptr) LogIfError("Freeing a region", backend_.Free(kind_, address_, bytes_));
    if (on_gone_ != nullptr) std::move(on_gone_)();
  }

  uint64_t bytes() const { return bytes_; }
  void* Release() { return std::exchange(address_, nullptr); }

 private:
  ExecutorBackend& backend_;
  const MemoryKind kind_;
  void* address_;
  const uint64_t bytes_;
  absl::AnyInvocable<void() &&> on_gone_;
};

}  // namespace

absl::StatusOr<void*> Regions::Allocate(MemoryKind kind, uint64_t bytes, Fit fit) {
  if (void* spare = TakeSpare(kind, bytes, fit)) return spare;
  if (reclaimer_.pending_bytes() > kMostSpareBytes && SpareBytes(kind) > kMostSpareBytes) {
    reclaimer_.ReleaseSpares(SpareTypeOf(kind));
  }
  return TakeFromDriver(kind, bytes, fit);
}

absl::Status Regions::Free(MemoryKind kind, void* address, uint64_t bytes) {
  device_.observers().NotifyOfRelease(address, bytes);
  return device_.backend().Free(kind, address, TakeTrueSize(address, bytes));
}

void Regions::Recycle(MemoryKind kind, void* address, uint64_t bytes,
                      absl::AnyInvocable<void() &&> on_gone) {
  device_.observers().NotifyOfRelease(address, bytes);
  bytes = TakeTrueSize(address, bytes);
  reclaimer_.KeepSpare(
      std::make_unique<SpareRegion>(device_.backend(), kind, address, bytes, std::move(on_gone)),
      {.type = SpareTypeOf(kind), .bytes = bytes});
}

uint64_t Regions::SpareBytes(MemoryKind kind) { return reclaimer_.SpareBytes(SpareTypeOf(kind)); }

void* Regions::TakeSpare(MemoryKind kind, uint64_t bytes, Fit fit) {
  const uint64_t slack = fit == Fit::kClose ? bytes / kShareOfSlack : 0;
  const auto spare =
      reclaimer_.TakeSpare<SpareRegion>(SpareTypeOf(kind), bytes, SaturatingAdd(bytes, slack));
  if (spare == nullptr) return nullptr;
  void* address = spare->Release();
  NoteSize(address, bytes, spare->bytes());
  return address;
}

absl::StatusOr<void*> Regions::TakeFromDriver(MemoryKind kind, uint64_t bytes, Fit fit) {
  ExecutorBackend& backend = device_.backend();
  // This region may become a spare too, and requests that creep up must not each leave one.
  const uint64_t rounded = RoundUpToSizeStep(bytes);
  if (fit == Fit::kClose && rounded != bytes && SpareBytes(kind) > 0) {
    if (absl::StatusOr<void*> address = backend.Allocate(kind, rounded); address.ok()) {
      NoteSize(*address, bytes, rounded);
      return address;
    }
  }
  absl::StatusOr<void*> address = backend.Allocate(kind, bytes);
  if (address.ok()) return address;

  std::string context = absl::StrCat("cannot allocate ", FormatBytes(bytes), " of ", kind,
                                     " memory on ", device_.label());
  if (const auto info = backend.GetMemoryInfo(); info.ok() && kind != MemoryKind::kPinned) {
    absl::StrAppend(&context, ", which has ", FormatBytes(info->free_bytes), " free of ",
                    FormatBytes(info->total_bytes));
  }
  return WithContext(context, address.status());
}

void Regions::NoteSize(void* address, uint64_t asked_bytes, uint64_t true_bytes) {
  if (true_bytes == asked_bytes) return;
  MutexLock lock(mutex_);
  true_sizes_[address] = true_bytes;
}

uint64_t Regions::TakeTrueSize(void* address, uint64_t asked_bytes) {
  MutexLock lock(mutex_);
  const auto entry = true_sizes_.extract(address);
  return entry.empty() ? asked_bytes : entry.mapped();
}

}  // namespace sluice::internal
