// Runs random programs under the checker, and beside it builds the whole graph of what precedes
// what. The oracle searches that graph for each pair of uses, and shares no code or idea with the
// checker.

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <random>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common_runtime/allocator/paged_allocator.h"
#include "gtest/gtest.h"
#include "stream_executor/checker/race_checker.h"
#include "stream_executor/graph.h"
#include "stream_executor/host/host_platform.h"
#include "stream_executor/testing/status_matchers.h"

namespace sluice {
namespace {

constexpr int kStreams = 4;
constexpr int kEvents = 3;
constexpr int kBuffers = 3;
constexpr int kElements = 16;
constexpr int kSteps = 150;

using Nodes = std::vector<int>;

struct Slice {
  // Counts allocations.
  int buffer;
  int start;
  int count;
  bool writes;
};

// An operation, named by its `line`.
struct Work {
  int line = 0;
  std::vector<Slice> slices;
};

class Oracle {
 public:
  // Returns a node that follows `parents`, and all that the host has waited for.
  int Add(Nodes parents, const Work& work = {}) {
    parents.push_back(host_);
    const int node = static_cast<int>(nodes_.size());
    nodes_.push_back({std::move(parents), work});
    std::vector<bool> precedes(nodes_.size());
    MarkAncestors(node, precedes);
    for (int earlier = 0; earlier < node; ++earlier) {
      if (!precedes[earlier] && Conflict(nodes_[earlier].work, work))
        races_.emplace(work.line, nodes_[earlier].work.line);
    }
    return node;
  }

  void HostWaits(Nodes nodes, const Work& then = {}) { host_ = Add(std::move(nodes), then); }

  // Each as the later line and the earlier one.
  std::set<std::pair<int, int>> TakeRaces() { return std::exchange(races_, {}); }

 private:
  struct Node {
    Nodes parents;
    Work work;
  };

  static bool Conflict(const Work& first, const Work& second) {
    for (const Slice& a : first.slices) {
      for (const Slice& b : second.slices) {
        if (a.buffer == b.buffer && (a.writes || b.writes) && a.start < b.start + b.count &&
            b.start < a.start + a.count)
          return true;
      }
    }
    return false;
  }

  void MarkAncestors(int node, std::vector<bool>& marked) const {
    if (marked[node]) return;
    marked[node] = true;
    for (const int parent : nodes_[node].parents) MarkAncestors(parent, marked);
  }

  // Node 0 is the start.
  std::vector<Node> nodes_{1};
  int host_ = 0;
  std::set<std::pair<int, int>> races_;
};

class Program {
 public:
  Program(Executor& executor, uint32_t seed) : executor_(executor), random_(seed) {
    checker_.Watch(executor);
    for (auto& stream : streams_) stream = executor.CreateStream().value();
    for (auto& event : events_) event = executor.CreateEvent().value();
    for (int i = 0; i < kBuffers; ++i) Reallocate(i);
  }

  // Returns the number of operations that race.
  int StepAndCompare() {
    Step();
    // The races are real, so each step finishes, unseen, before the next.
    for (const auto& stream : streams_) EXPECT_OK(stream->Now().Wait());
    const auto races = oracle_.TakeRaces();
    std::set<int> expected;
    for (const auto& race : races) expected.insert(race.first);
    std::set<int> found;
    for (const Finding& finding : checker_.TakeFindings()) {
      if (finding.kind == Finding::Kind::kUninitializedRead) continue;
      found.insert(finding.location.line);
      EXPECT_EQ(races.count({finding.location.line, finding.earlier_location.line}), 1)
          << finding.message;
    }
    EXPECT_EQ(found, expected);
    return static_cast<int>(expected.size());
  }

 private:
  // Work on `branch`, after a wait for `other`, which may be itself.
  struct CapturedStep {
    int branch;
    int other;
    Work work;
  };

  int Pick(int count) { return static_cast<int>(random_() % count); }

  void Step() {
    const int s = Pick(kStreams);
    const int e = Pick(kEvents);
    const int other = Pick(kStreams);
    Stream& stream = *streams_[s];
    int& last = last_[s];
    switch (Pick(24)) {
      case 0:
      case 1:
      case 2:
        EXPECT_OK(stream.Record(*events_[e]));
        recorded_[e] = last;
        return;
      case 3:
      case 4:
      case 5:
        EXPECT_OK(stream.WaitFor(*events_[e]));
        last = oracle_.Add({last, recorded_[e]});
        return;
      case 6:
      case 7:
      case 8:
      case 9:
        EXPECT_OK(stream.WaitFor(*streams_[other]));
        last = oracle_.Add({last, last_[other]});
        return;
      case 10:
        EXPECT_OK(stream.Synchronize());
        return oracle_.HostWaits({last});
      case 11:
        EXPECT_OK(events_[e]->Synchronize());
        return oracle_.HostWaits({recorded_[e]});
      case 12:
        return RareStep(s);
      case 13:
        return Capture(s);
      case 14:
      case 15:
        return Launch(s);
      default:
        last = oracle_.Add({last}, Enqueue(stream));
    }
  }

  void RareStep(int s) {
    switch (Pick(4)) {
      case 0: {
        EXPECT_OK(executor_.Synchronize());
        Nodes all = destroyed_;
        all.insert(all.end(), last_.begin(), last_.end());
        return oracle_.HostWaits(all);
      }
      case 1:
        streams_[s] = executor_.CreateStream().value();
        return destroyed_.push_back(std::exchange(last_[s], 0));
      case 2: {
        Work work{++line_};
        EXPECT_OK(View(kBuffers - 1, true, work).HostSpan({"", line_}));
        return oracle_.HostWaits({}, work);
      }
      default:
        return Reallocate(Pick(kBuffers));
    }
  }

  // The last buffer is pinned.
  void Reallocate(int i) {
    buffers_[i].Reset();
    buffers_[i] =
        (i == kBuffers - 1 ? executor_.Allocate<int>(kElements, MemoryKind::kPinned)
                           : allocator_->Allocate<int>(kElements, *streams_[Pick(kStreams)]))
            .value();
    buffer_ids_[i] = ++line_;
  }

  DeviceMemory<int> View(int i, bool writes, Work& work) {
    const int start = Pick(kElements);
    const int count = 1 + Pick(std::min(6, kElements - start));
    work.slices.push_back({buffer_ids_[i], start, count, writes});
    return *buffers_[i].Slice(start, count);
  }

  Work Enqueue(Stream& stream) {
    Work work{++line_};
    const SourceLocation location{"", line_};
    const int from = Pick(kBuffers);
    const int to = (from + 1) % kBuffers;
    if (Pick(3) == 0) {
      EXPECT_OK(stream.Fill(View(to, true, work), 1, location));
    } else if (Pick(2) == 0) {
      EXPECT_OK(stream.Launch(kernel_, {1, 1, 0, location}, View(from, false, work),
                              View(Pick(kBuffers), true, work)));
    } else {
      const DeviceMemory<int> source = View(from, false, work);
      work.slices.push_back({buffer_ids_[to], 0, work.slices[0].count, true});
      EXPECT_OK(stream.Copy(source, buffers_[to], location));
    }
    return work;
  }

  // Branch 0 is stream `s`, and the others are the streams after it.
  void Capture(int s) {
    branches_ = 1 + Pick(3);
    auto stream = [&](int branch) -> Stream& { return *streams_[(s + branch) % kStreams]; };
    auto body = [&] {
      steps_.clear();
      for (int i = 1; i < branches_; ++i) EXPECT_OK(stream(i).WaitFor(stream(0)));
      for (int i = Pick(5); i >= 0; --i) {
        const int branch = Pick(branches_);
        const int other = Pick(branches_);
        EXPECT_OK(stream(branch).WaitFor(stream(other)));
        steps_.push_back({branch, other, Enqueue(stream(branch))});
      }
      for (int i = 1; i < branches_; ++i) EXPECT_OK(stream(0).WaitFor(stream(i)));
      return absl::OkStatus();
    };
    if (graph_ != nullptr && Pick(2) == 0) {
      EXPECT_OK(graph_->Recapture(stream(0), body));
    } else {
      graph_ = Graph::Capture(stream(0), body).value();
      last_launch_ = 0;
    }
    before_capture_.clear();
    for (int i = 0; i < branches_; ++i) before_capture_.push_back(last_[(s + i) % kStreams]);
  }

  void Launch(int s) {
    if (graph_ == nullptr) return;
    EXPECT_OK(graph_->Launch(*streams_[s]));
    Nodes ends(branches_, oracle_.Add({oracle_.Add(before_capture_), last_[s], last_launch_}));
    for (const auto& [branch, other, work] : steps_)
      ends[branch] = oracle_.Add({ends[branch], ends[other]}, work);
    last_[s] = last_launch_ = oracle_.Add(ends);
  }

  Executor& executor_;
  std::mt19937 random_;
  RaceChecker checker_{{.log = false, .max_findings = 10'000}};
  const std::shared_ptr<Allocator> allocator_ =
      CreatePagedAllocator(executor_, {.limit_bytes = 64 << 20}).value();
  const Kernel<const int*, int*> kernel_ =
      executor_.LoadModule("")->GetKernel("Touch", +[](const int*, int*) {}).value();
  std::array<std::unique_ptr<Stream>, kStreams> streams_;
  std::array<std::unique_ptr<Event>, kEvents> events_;
  std::array<Buffer<int>, kBuffers> buffers_;
  std::unique_ptr<Graph> graph_;

  Oracle oracle_;
  int line_ = 0;
  std::array<int, kBuffers> buffer_ids_{};
  std::array<int, kStreams> last_{};
  std::array<int, kEvents> recorded_{};
  Nodes destroyed_;
  int branches_ = 0;
  std::vector<CapturedStep> steps_;
  Nodes before_capture_;
  int last_launch_ = 0;
};

TEST(RandomProgramTest, TheCheckerFindsExactlyTheOperationsThatRace) {
  constexpr int kPrograms = 200;
  int races = 0;
  for (uint32_t seed = 0; seed < kPrograms && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const auto platform = host::CreatePlatform();
    Program program(*platform->GetExecutor(0).value(), seed);
    for (int step = 0; step < kSteps && !HasFailure(); ++step) races += program.StepAndCompare();
  }
  // About half of the steps are work, and both answers must be common.
  EXPECT_GT(races, kPrograms * kSteps / 20);
  EXPECT_LT(races, kPrograms * kSteps / 3);
}

}  // namespace
}  // namespace sluice
