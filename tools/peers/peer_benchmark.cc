// The paged allocator beside PyTorch's and cudaMallocAsync, in one run. testing/targets.h gives the
// exit codes.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "absl/types/span.h"
#include "common_runtime/trace/trace.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/testing/targets.h"
#include "tools/peers/inputs.h"
#include "tools/peers/peers.h"
#include "tools/peers/workloads.h"

namespace sluice::peers {
namespace {

constexpr absl::string_view kUsage =
    "Usage: peer_benchmark [--only=PART,...] [TRACE...]\n"
    "The parts are traces, room, in_flight, hand_off, threads, tensorflow and crowd.\n"
    "Runs on the first GPU, which it needs to itself. With no TRACE, uses the project's four.\n";

constexpr Peer kAll[] = {Peer::kTorch,  Peer::kExpandable, Peer::kAsync,
                         Peer::kSluice, Peer::kAnnounced,  Peer::kAnyStream};
constexpr uint64_t kTensorFlowSizes[] = {256,     4096,     16384,     524288,     512,
                                         1048576, 10485760, 104857600, 1048576000, 2048576000};
constexpr uint64_t kTensorFlowDelayedSizes[] = {256, 4096, 16384, 4096, 512, 1024, 1024};
// A workload that does not fit has this figure, which meets no target.
constexpr double kFailed = std::numeric_limits<double>::quiet_NaN();

double GeometricMean(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return std::exp(sum / static_cast<double>(values.size()));
}

class Benchmark {
 public:
  Benchmark(std::vector<NamedTrace> traces, std::string plugins)
      : traces_(std::move(traces)), plugins_(std::move(plugins)) {}

  void Traces();
  void Room();
  void InFlight();
  void HandOff();
  void Threads();
  void TensorFlow();
  void Crowd();

  void PrintTargets() const { absl::PrintF("\nTargets\n%s", targets_); }

 private:
  static void Heading(absl::string_view title, const std::vector<std::string>& columns) {
    absl::PrintF("\n%s\n%-24s", title, "");
    for (const std::string& column : columns) absl::PrintF(" %15s", column);
    absl::PrintF("\n");
  }
  static void Row(absl::string_view label, const std::vector<double>& figures, int decimals) {
    absl::PrintF("%-24s", label);
    for (const double figure : figures) absl::PrintF(" %15.*f", decimals, figure);
    absl::PrintF("\n");
  }
  std::vector<std::string> TraceNames() const {
    std::vector<std::string> names;
    names.reserve(traces_.size());
    for (const NamedTrace& named : traces_) names.push_back(named.name);
    return names;
  }
  void Target(absl::string_view what, double figure, absl::string_view relation, double bound) {
    const char* const verdict =
        relation == ">="
            ? test::JudgeAtLeast(figure, bound)
            : test::JudgeAtMost(figure, relation == "<" ? std::nextafter(bound, 0) : bound);
    absl::StrAppendFormat(&targets_, "%-9s %8.3f %2s %-4g %s\n", verdict, figure, relation, bound,
                          what);
  }
  Subject SubjectOf(Peer peer) const { return {peer, plugins_}; }

  const std::vector<NamedTrace> traces_;
  const std::string plugins_;
  std::string targets_;
};

void Benchmark::Traces() {
  std::map<Peer, std::vector<TraceFigures>> results;
  for (const NamedTrace& named : traces_) {
    for (const Peer peer : kAll) {
      results[peer].push_back(MeasureTrace(SubjectOf(peer), named.trace)
                                  .value_or(TraceFigures{kFailed, kFailed, kFailed}));
    }
  }
  auto table = [&](absl::string_view title, double TraceFigures::* figure, int decimals) {
    std::vector<std::string> columns = TraceNames();
    columns.emplace_back("geometric mean");
    Heading(title, columns);
    std::map<Peer, double> means;
    for (const auto& [peer, per_trace] : results) {
      std::vector<double> row;
      for (const TraceFigures& figures : per_trace) row.push_back(figures.*figure);
      row.push_back(means[peer] = GeometricMean(row));
      Row(NameOf(peer), row, decimals);
    }
    return means;
  };
  auto warm = table("Warm time per call, ns", &TraceFigures::warm_ns, 1);
  auto footprint = table("Footprint over the peak of live bytes", &TraceFigures::footprint, 3);
  auto first = table("First pass, ms", &TraceFigures::first_pass_ms, 1);
  for (const auto& [peer, times] :
       {std::pair(Peer::kSluice, 12.0), {Peer::kAnnounced, 10}, {Peer::kAnyStream, 1.5}}) {
    Target(absl::StrCat(NameOf(peer), ": warm speed over PyTorch's"),
           warm[Peer::kTorch] / warm[peer], ">=", times);
    Target(absl::StrCat(NameOf(peer), ": footprint"), footprint[peer], "<=", 1.03);
    double worst = 0;
    for (const TraceFigures& figures : results[peer]) worst = std::max(figures.footprint, worst);
    Target(absl::StrCat(NameOf(peer), ": the worst footprint"), worst, "<=", 1.06);
    Target(absl::StrCat(NameOf(peer), ": first pass over cudaMallocAsync's"),
           first[peer] / first[Peer::kAsync], "<=", 1.25);
  }
  double both_worse = 0;
  for (size_t i = 0; i < traces_.size(); ++i) {
    const TraceFigures& ours = results[Peer::kSluice][i];
    const TraceFigures& theirs = results[Peer::kAsync][i];
    const bool is_better_in_one =
        ours.footprint <= theirs.footprint || ours.warm_ns <= theirs.warm_ns;
    both_worse += is_better_in_one ? 0 : 1;
  }
  Target("Sluice, C++: traces both looser and slower than cudaMallocAsync", both_worse, "<=", 0);
}

void Benchmark::Room() {
  constexpr double kRooms[] = {1.02, 1.05, 1.1, 1.25, 1.5, 2};
  auto pass_ms = [&](Peer peer, const Trace& trace, std::optional<double> room) {
    const std::optional<TraceFigures> figures = MeasureTrace(SubjectOf(peer), trace, room);
    return figures.has_value() ? figures->warm_ns * static_cast<double>(trace.events.size()) / 1e6
                               : kFailed;
  };
  std::vector<double> rooms;
  std::vector<double> theirs;
  for (const NamedTrace& named : traces_) {
    double time = kFailed;
    const double* room = absl::c_find_if(kRooms, [&](double candidate) {
      return !std::isnan(time = pass_ms(Peer::kExpandable, named.trace, candidate));
    });
    rooms.push_back(room != std::end(kRooms) ? *room : kFailed);
    theirs.push_back(time);
  }
  Heading(
      "A warm pass in tight room, ms: Sluice in 1.02x the peak and 16 MiB, PyTorch in its smallest",
      TraceNames());
  Row(NameOf(Peer::kExpandable), theirs, 2);
  Row("  in this room", rooms, 2);
  std::vector<double> unlimited;
  std::vector<double> ours;
  for (const NamedTrace& named : traces_) {
    unlimited.push_back(pass_ms(Peer::kTorch, named.trace, std::nullopt));
    ours.push_back(pass_ms(Peer::kSluice, named.trace, kRooms[0]));
  }
  Row("PyTorch, with no limit", unlimited, 2);
  Row(NameOf(Peer::kSluice), ours, 2);
  Target("Sluice, C++: speed in tight room over PyTorch's with no limit",
         GeometricMean(unlimited) / GeometricMean(ours), ">=", 5);

  Heading("The same, with sizes that never repeat", TraceNames());
  for (size_t i = 0; i < traces_.size(); ++i) {
    auto changing_ms = [&](Peer peer, double room) {
      if (std::isnan(room)) return kFailed;
      return MeasureChangingSizes(SubjectOf(peer), traces_[i].trace, room).value_or(kFailed);
    };
    theirs[i] = changing_ms(Peer::kExpandable, rooms[i]);
    ours[i] = changing_ms(Peer::kSluice, kRooms[0]);
  }
  Row(NameOf(Peer::kExpandable), theirs, 2);
  Row(NameOf(Peer::kSluice), ours, 2);
  Target("Sluice, C++: pass with changing sizes over expandable's",
         GeometricMean(ours) / GeometricMean(theirs), "<=", 1);
}

void Benchmark::InFlight() {
  for (const NamedTrace& named : traces_) {
    if (named.trace.stream_count == 1) continue;
    Heading(absl::StrCat("With kernels in flight: ", named.name), {"footprint", "pass, ms"});
    std::map<Peer, InFlightFigures> results;
    for (const Peer peer :
         {Peer::kTorch, Peer::kExpandable, Peer::kAsync, Peer::kSluice, Peer::kSluiceBehindWait}) {
      const InFlightFigures figures = results[peer] =
          MeasureInFlight(SubjectOf(peer), named.trace).value_or(InFlightFigures{kFailed, kFailed});
      Row(NameOf(peer), {figures.footprint, figures.pass_ms}, 2);
    }
    const InFlightFigures ours = results[Peer::kSluice];
    const InFlightFigures theirs = results[Peer::kExpandable];
    Target(absl::StrCat("Sluice, C++: footprint in flight over expandable's, ", named.name),
           ours.footprint / theirs.footprint, "<", 1);
    Target(absl::StrCat("Sluice, C++: pass in flight over expandable's, ", named.name),
           ours.pass_ms / theirs.pass_ms, "<=", 1.02);
  }
}

void Benchmark::HandOff() {
  Heading("Allocating on one stream and freeing after a use on another", {"ns per block"});
  std::map<Peer, double> times;
  for (const Peer peer : {Peer::kTorch, Peer::kAsync, Peer::kSluice, Peer::kAnnounced}) {
    Row(NameOf(peer), {times[peer] = MeasureHandOff(SubjectOf(peer)).value_or(kFailed)}, 1);
  }
  for (const Peer peer : {Peer::kSluice, Peer::kAnnounced}) {
    Target(absl::StrCat(NameOf(peer), ": hand-off speed over PyTorch's with record_stream"),
           times[Peer::kTorch] / times[peer], ">=", 3);
  }
}

void Benchmark::Threads() {
  const NamedTrace cycle{"TensorFlow's eight sizes",
                         CycleTrace(absl::MakeConstSpan(kTensorFlowSizes, 8), 0)};
  // Sixteen copies have to fit on the card.
  const NamedTrace& smallest = *absl::c_min_element(traces_, [](const auto& a, const auto& b) {
    return a.trace.peak_live_bytes < b.trace.peak_live_bytes;
  });
  for (const NamedTrace* named : {&cycle, &smallest}) {
    Heading(absl::StrCat("Threads with a stream each, ns of wall time per call: ", named->name),
            {"1", "4", "16"});
    std::map<Peer, std::vector<double>> times;
    for (const Peer peer : {Peer::kTorch, Peer::kSluice, Peer::kAnnounced, Peer::kAnyStream}) {
      times[peer] = MeasureThreads(SubjectOf(peer), named->trace, {1, 4, 16})
                        .value_or(std::vector(3, kFailed));
      Row(NameOf(peer), times[peer], 1);
    }
    for (const Peer peer : {Peer::kSluice, Peer::kAnnounced}) {
      Target(absl::StrCat(NameOf(peer), ": 16 threads over one, ", named->name),
             times[peer][0] / times[peer][2], ">=", 1);
      Target(absl::StrCat(NameOf(peer), ": 16 threads over PyTorch's 16, ", named->name),
             times[Peer::kTorch][2] / times[peer][2], ">=", 10);
    }
  }
}

void Benchmark::TensorFlow() {
  std::vector<Trace> loops = {CycleTrace(kTensorFlowSizes, 0)};
  std::vector<std::string> columns = {"ten sizes"};
  for (const uint32_t delay : {1, 10, 100, 1000}) {
    loops.push_back(CycleTrace(kTensorFlowDelayedSizes, delay));
    columns.push_back(absl::StrCat("delayed by ", delay));
  }
  Heading("TensorFlow's single-threaded benchmarks, ns per call", columns);
  for (const Peer peer : kAll) {
    Row(NameOf(peer),
        MeasureLoops(SubjectOf(peer), loops).value_or(std::vector(loops.size(), kFailed)), 1);
  }
}

void Benchmark::Crowd() {
  Heading("Live blocks: ns per call, and host bytes per block",
          {"1,000", "1M, 1,000 busy", "1M, all busy", "host bytes"});
  double torch_ns = kFailed;
  for (const Peer peer : {Peer::kTorch, Peer::kSluice, Peer::kAnnounced}) {
    constexpr CrowdFigures kNone{kFailed, kFailed, kFailed};
    const CrowdFigures few = MeasureCrowd(SubjectOf(peer), 1000).value_or(kNone);
    const CrowdFigures many = MeasureCrowd(SubjectOf(peer), 1'000'000).value_or(kNone);
    Row(NameOf(peer),
        {few.anywhere_ns, many.working_set_ns, many.anywhere_ns, many.host_bytes_per_block}, 1);
    if (peer == Peer::kTorch) {
      torch_ns = many.anywhere_ns;
      continue;
    }
    Target(absl::StrCat(NameOf(peer), ": a million blocks over a thousand, 1,000 busy"),
           many.working_set_ns / few.anywhere_ns, "<=", 3);
    Target(absl::StrCat(NameOf(peer), ": a million blocks, all busy, over PyTorch's"),
           many.anywhere_ns / torch_ns, "<", 1);
    Target(absl::StrCat(NameOf(peer), ": host bytes per block"), many.host_bytes_per_block,
           "<=", 128);
  }
}

absl::Status Run(absl::Span<char* const> arguments) {
  constexpr std::pair<absl::string_view, void (Benchmark::*)()> kParts[] = {
      {"traces", &Benchmark::Traces},      {"room", &Benchmark::Room},
      {"in_flight", &Benchmark::InFlight}, {"hand_off", &Benchmark::HandOff},
      {"threads", &Benchmark::Threads},    {"tensorflow", &Benchmark::TensorFlow},
      {"crowd", &Benchmark::Crowd}};
  std::vector<std::string> paths;
  std::vector<absl::string_view> only;
  for (absl::string_view argument : arguments) {
    if (argument == "--help") {
      absl::PrintF("%s", kUsage);
      return absl::OkStatus();
    }
    if (absl::ConsumePrefix(&argument, "--only=")) {
      only = absl::StrSplit(argument, ',');
    } else {
      paths.emplace_back(argument);
    }
  }
  for (const absl::string_view name : only) {
    if (absl::c_any_of(kParts, [&](const auto& part) { return part.first == name; })) continue;
    return absl::InvalidArgumentError(absl::StrCat("there is no part '", name, "'\n", kUsage));
  }

  const Inputs inputs;
  SLUICE_ASSIGN_OR_RETURN(std::vector<NamedTrace> traces, inputs.ReadTraces(std::move(paths)));
  SLUICE_ASSIGN_OR_RETURN(std::string plugins, inputs.BuildPlugins());
  Benchmark benchmark(std::move(traces), std::move(plugins));
  for (const auto& [name, part] : kParts) {
    if (only.empty() || absl::c_linear_search(only, name)) (benchmark.*part)();
  }
  benchmark.PrintTargets();
  return absl::OkStatus();
}

}  // namespace
}  // namespace sluice::peers

int main(int argc, char** argv) {
  const absl::Status status = sluice::peers::Run(absl::MakeConstSpan(argv + 1, argv + argc));
  if (status.ok()) return sluice::test::BenchmarkExitCode();
  absl::FPrintF(stderr, "peer_benchmark: %s\n", status.message());
  return 2;
}
