// An inference server's loop: two models under their own budgets, and request threads with batches
// of any size. Half-way, one model is unloaded. It runs eagerly and then with graphs, and compares.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "common_runtime/runtime/runtime.h"
#include "examples/server/model.h"
#include "stream_executor/allocator.h"
#include "stream_executor/status_macros.h"

ABSL_FLAG(std::string, platform, "", "cuda or host. The default is CUDA if there is a GPU.");
ABSL_FLAG(int, requests, 2000, "How many requests to serve in each mode, from 2 to 100,000.");

namespace server {
namespace {

constexpr int kThreads = 4;
constexpr uint64_t kBudgetBytes = 64 << 20;
// The second is the one that is unloaded.
constexpr ModelShape kShapes[] = {{12, 128}, {12, 512}};

struct Request {
  int model = 0;
  std::vector<float> input;
};

struct Report {
  std::vector<std::vector<float>> answers;
  std::vector<double> microseconds;
  uint64_t peak_bytes[2] = {};
  // The device's pool before the unloading and after it, and what is left in that model's budget.
  uint64_t pool_bytes[2] = {};
  uint64_t left_bytes = 0;
};

std::vector<Request> MakeRequests(int count) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<Request> requests(count);
  for (int i = 0; i < count; ++i) {
    requests[i].model = i < count / 2 ? static_cast<int>(random() % 2) : 0;
    requests[i].input.resize((1 + random() % kMostRows) * kFeatures);
    for (float& value : requests[i].input) value = normal(random);
  }
  return requests;
}

class Server {
 public:
  Server(sluice::Device& device, const std::vector<Request>& requests)
      : device_(device), requests_(requests) {
    report_.answers.resize(requests.size());
    report_.microseconds.resize(requests.size());
  }

  absl::StatusOr<Report> Run(Mode mode) {
    SLUICE_RETURN_IF_ERROR(Load(mode));
    std::vector<std::unique_ptr<sluice::Stream>> streams(kThreads);
    for (auto& stream : streams) {
      SLUICE_ASSIGN_OR_RETURN(stream, device_.CreateStream({.name = "requests"}));
      SLUICE_RETURN_IF_ERROR(WarmUp(*stream));
    }
    std::vector<absl::Status> statuses(kThreads);
    std::vector<std::thread> threads;
    threads.reserve(kThreads);
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([&, i] {
        statuses[i] = Serve(*streams[i]);
        if (!statuses[i].ok()) Unload();
      });
    }
    // The other model is still serving.
    unloaded_.WaitForNotification();
    report_.left_bytes = budgets_[1]->stats().bytes_in_use;
    absl::Status status = Trim();

    for (std::thread& thread : threads) thread.join();
    for (const absl::Status& served : statuses) status.Update(served);
    SLUICE_RETURN_IF_ERROR(status);
    for (int i = 0; i < 2; ++i) report_.peak_bytes[i] = budgets_[i]->stats().peak_bytes_in_use;
    return report_;
  }

 private:
  absl::Status Load(Mode mode) {
    SLUICE_ASSIGN_OR_RETURN(pool_, device_.GetAllocator());
    SLUICE_ASSIGN_OR_RETURN(const auto pinned, device_.GetPinnedAllocator());
    SLUICE_ASSIGN_OR_RETURN(const auto stream, device_.CreateStream({.name = "loader"}));
    for (int i = 0; i < 2; ++i) {
      SLUICE_ASSIGN_OR_RETURN(budgets_[i], sluice::CreateBudgetAllocator(
                                               pool_, {absl::StrCat("model ", i), kBudgetBytes}));
      SLUICE_ASSIGN_OR_RETURN(auto model,
                              Model::Load(kShapes[i], mode, budgets_[i], *pinned, *stream));
      models_[i] = {model.release(), [this, i](Model* unloaded) {
                      // Between requests, so that Trim finds its memory finished with.
                      const absl::WriterMutexLock pause(serving_);
                      delete unloaded;
                      if (i == 1) unloaded_.Notify();
                    }};
    }
    return absl::OkStatus();
  }

  // The last request that is using the model destroys it.
  void Unload() {
    std::shared_ptr<Model> model;
    const std::lock_guard<std::mutex> lock(mutex_);
    model.swap(models_[1]);
    if (model != nullptr) report_.pool_bytes[0] = pool_->stats().pool_bytes;
  }

  // Between requests: one that borrowed the freed pages meanwhile would keep them in the pool.
  absl::Status Trim() {
    const absl::WriterMutexLock pause(serving_);
    SLUICE_RETURN_IF_ERROR(pool_->Trim());
    report_.pool_bytes[1] = pool_->stats().pool_bytes;
    return absl::OkStatus();
  }

  // So that neither mode's latency includes loading kernels and planning.
  absl::Status WarmUp(sluice::Stream& stream) {
    for (const std::shared_ptr<Model>& model : models_) {
      for (int64_t rows = 1; rows <= kMostRows; ++rows) {
        SLUICE_RETURN_IF_ERROR(model->Infer(stream, std::vector<float>(rows * kFeatures)).status());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Serve(sluice::Stream& stream) {
    while (true) {
      std::unique_lock<std::mutex> lock(mutex_);
      const size_t i = next_++;
      if (i >= requests_.size()) return absl::OkStatus();
      const std::shared_ptr<Model> model = models_[requests_[i].model];
      lock.unlock();
      if (model == nullptr) return absl::OkStatus();  // Another thread has failed.
      if (i == requests_.size() / 2) Unload();

      const absl::ReaderMutexLock in_flight(serving_);
      const auto start = std::chrono::steady_clock::now();
      SLUICE_ASSIGN_OR_RETURN(report_.answers[i], model->Infer(stream, requests_[i].input));
      report_.microseconds[i] =
          std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
              .count();
    }
  }

  sluice::Device& device_;
  const std::vector<Request>& requests_;
  Report report_;
  absl::Notification unloaded_;
  std::shared_ptr<sluice::Allocator> pool_;
  std::shared_ptr<sluice::Allocator> budgets_[2];
  // Shared by the requests in flight.
  absl::Mutex serving_;
  // Guards the two below.
  std::mutex mutex_;
  std::shared_ptr<Model> models_[2];
  size_t next_ = 0;
};

absl::StatusOr<Report> RunMode(const sluice::RuntimeOptions& options,
                               const std::vector<Request>& requests, Mode mode) {
  SLUICE_ASSIGN_OR_RETURN(const auto runtime, sluice::Runtime::Create(options));
  sluice::Device& device = runtime->default_device();
  if (mode == Mode::kEager) {
    absl::PrintF("platform: %s (%s)\n", runtime->platform().name(), device.description().name);
    absl::PrintF("%-6s %9s %9s %17s %17s %24s\n", "mode", "median us", "p99 us", "model 0 peak MiB",
                 "model 1 peak MiB", "pool MiB, at unloading");
  }
  SLUICE_ASSIGN_OR_RETURN(Report report, Server(device, requests).Run(mode));
  std::vector<double>& times = report.microseconds;
  std::sort(times.begin(), times.end());
  auto mib = [](uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  absl::PrintF("%-6s %9.0f %9.0f %17.1f %17.1f %16.0f -> %4.0f\n",
               mode == Mode::kEager ? "eager" : "graph", times[times.size() / 2],
               times[times.size() * 99 / 100], mib(report.peak_bytes[0]), mib(report.peak_bytes[1]),
               mib(report.pool_bytes[0]), mib(report.pool_bytes[1]));
  if (report.left_bytes != 0) return absl::InternalError("the unloaded model kept memory");
  return report;
}

absl::Status Run(const std::string& platform, int count) {
  sluice::RuntimeOptions options;
  if (!platform.empty()) options.proto().set_platform(platform);
  SLUICE_RETURN_IF_ERROR(options.ApplyEnvironment());
  const std::vector<Request> requests = MakeRequests(count);
  SLUICE_ASSIGN_OR_RETURN(const Report eager, RunMode(options, requests, Mode::kEager));
  SLUICE_ASSIGN_OR_RETURN(const Report graph, RunMode(options, requests, Mode::kGraph));

  // A padded batch may take another kernel, which rounds differently.
  float largest = 0;
  for (int i = 0; i < count; ++i) {
    for (size_t j = 0; j < eager.answers[i].size(); ++j) {
      largest = std::max(largest, eager.answers[i][j]);
      if (std::abs(eager.answers[i][j] - graph.answers[i][j]) <= 1e-4F) continue;
      return absl::InternalError(absl::StrCat("the modes disagree on request ", i));
    }
  }
  absl::PrintF("the modes agree on %d answers, with values up to %.1f\n", count, largest);
  return absl::OkStatus();
}

}  // namespace
}  // namespace server

int main(int argc, char** argv) {
  absl::SetProgramUsageMessage("Serves two models, eagerly and then with graphs.");
  const std::vector<char*> positional = absl::ParseCommandLine(argc, argv);
  const int requests = absl::GetFlag(FLAGS_requests);
  if (positional.size() > 1 || requests < 2 || requests > 100'000) {
    std::cerr << "server: it takes only flags, and from 2 to 100,000 requests. Try --helpfull.\n";
    return 2;
  }
  const absl::Status status = server::Run(absl::GetFlag(FLAGS_platform), requests);
  if (!status.ok()) std::cerr << "server: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
