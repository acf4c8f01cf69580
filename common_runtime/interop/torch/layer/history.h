// What torch.cuda.memory._record_memory_history keeps, and who else hears of the engine's events.
#pragma once

#include <atomic>
#include <bitset>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "c10/cuda/CUDACachingAllocator.h"
#include "common_runtime/interop/torch/layer/translation.h"

namespace sluice::torch {

// Thread-safe.
class History {
 public:
  using RecordContext = caching::RecordContext;
  using Context = std::shared_ptr<c10::GatheredContext>;

  struct Options {
    bool is_enabled = false;
    caching::CreateContextFn gather = nullptr;
    size_t most_entries = 1;
    RecordContext when = RecordContext::NEVER;
    // Indexed by TraceEntry::Action.
    std::bitset<32> skipped;
  };

  void Configure(const Options& options, bool clears) {
    const std::lock_guard lock(mutex_);
    options_ = options;
    gather_ = options.gather;
    when_ = options.is_enabled && options.gather != nullptr ? options.when : RecordContext::NEVER;
    is_enabled_ = options.is_enabled;
    if (!clears && options.is_enabled) return;
    entries_.clear();
    annotations_.clear();
  }
  void AddTracker(caching::AllocatorTraceTracker tracker) {
    const std::lock_guard lock(mutex_);
    trackers_.push_back(std::move(tracker));
  }
  bool is_enabled() const { return is_enabled_; }
  bool has_origins() const { return when_ != RecordContext::NEVER; }
  bool WantsEvents() {
    const std::lock_guard lock(mutex_);
    return is_enabled_ || !trackers_.empty();
  }

  // The caller's stack, if stacks are kept at that level. It may take Python's lock, so the caller
  // holds none.
  Context Gather(RecordContext level) const {
    const caching::CreateContextFn gather = when_ >= level ? gather_.load() : nullptr;
    return gather != nullptr ? gather() : nullptr;
  }

  // Trackers may throw.
  void Add(caching::TraceEntry entry) {
    const std::lock_guard lock(mutex_);
    for (const caching::AllocatorTraceTracker& tracker : trackers_) tracker(entry);
    if (!is_enabled_ || options_.skipped[entry.action_]) return;
    if (when_ < RecordContext::ALLOC) entry.context_ = nullptr;
    entry.time_.t_ = NowInMicroseconds();
    std::deque<caching::TraceEntry>& entries = entries_[entry.device_];
    Append(std::move(entry), entries);
  }
  void Add(c10::CachingDeviceAllocator::AnnotationEntry annotation) {
    const std::lock_guard lock(mutex_);
    annotation.time_.t_ = NowInMicroseconds();
    Append(std::move(annotation), annotations_);
  }

  void CopyTo(caching::SnapshotInfo& snapshot, int device_count) {
    const std::lock_guard lock(mutex_);
    for (int device = 0; device < device_count; ++device) {
      snapshot.device_traces.emplace_back(entries_[device].begin(), entries_[device].end());
    }
    snapshot.external_annotations.assign(annotations_.begin(), annotations_.end());
  }

 private:
  static int64_t NowInMicroseconds() {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  }

  template <typename Entry>
  void Append(Entry entry, std::deque<Entry>& entries) const {
    entries.push_back(std::move(entry));
    while (entries.size() > options_.most_entries) entries.pop_front();
  }

  // Copies of the options, for reading without the lock.
  std::atomic<bool> is_enabled_{false};
  std::atomic<RecordContext> when_{RecordContext::NEVER};
  std::atomic<caching::CreateContextFn> gather_{nullptr};

  std::mutex mutex_;
  Options options_;
  std::vector<caching::AllocatorTraceTracker> trackers_;
  // By device.
  std::map<int, std::deque<caching::TraceEntry>> entries_;
  std::deque<c10::CachingDeviceAllocator::AnnotationEntry> annotations_;
};

}  // namespace sluice::torch
