#include "tools/peers/inputs.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/trace/trace.h"
#include "common_runtime/trace/trace_reader.h"
#include "stream_executor/status_macros.h"
#include "tools/peers/bert_serve.h"
#include "tools/peers/gpt2_train.h"
#include "tools/peers/llama_decode.h"
#include "tools/peers/plugins_script.h"
#include "tools/peers/plugins_source.h"
#include "tools/peers/resnet50_train.h"

namespace sluice::peers {
namespace {

// So that the trace can be played again and again.
void FreeWhatIsLeft(Trace& trace) {
  std::vector<std::optional<TraceEvent>> live(trace.block_count);
  for (const TraceEvent& event : trace.events) {
    live[event.block] = event.is_free ? std::nullopt : std::optional(event);
  }
  for (const std::optional<TraceEvent>& event : live) {
    if (event.has_value()) {
      trace.events.push_back({event->bytes, event->block, event->stream, true});
    }
  }
}

}  // namespace

Inputs::Inputs() : folder_(std::filesystem::temp_directory_path() / "sluice-peers-XXXXXX") {
  ABSL_QCHECK(mkdtemp(folder_.data()) != nullptr) << "cannot create " << folder_;
}

Inputs::~Inputs() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Inputs::Write(absl::string_view name, absl::string_view contents) const {
  std::string path = absl::StrCat(folder_, "/", name);
  ABSL_QCHECK(std::ofstream(path, std::ios::binary) << contents << std::flush)
      << "cannot write " << path;
  return path;
}

absl::StatusOr<std::vector<NamedTrace>> Inputs::ReadTraces(std::vector<std::string> paths) const {
  if (paths.empty()) {
    paths = {Write("gpt2_train", Gpt2Train()), Write("resnet50_train", Resnet50Train()),
             Write("llama_decode", LlamaDecode()), Write("bert_serve", BertServe())};
  }
  const char* caller_folder = std::getenv("BUILD_WORKING_DIRECTORY");
  std::vector<NamedTrace> traces;
  for (const std::string& path : paths) {
    const std::filesystem::path file =
        std::filesystem::path(caller_folder != nullptr ? caller_folder : "") / path;
    SLUICE_ASSIGN_OR_RETURN(Trace trace, ReadTrace(file));
    if (trace.peak_live_bytes == 0) {
      return absl::InvalidArgumentError(absl::StrCat(path, " allocates nothing"));
    }
    FreeWhatIsLeft(trace);
    traces.push_back({file.stem().stem(), std::move(trace)});
  }
  return traces;
}

absl::StatusOr<std::string> Inputs::BuildPlugins() const {
  std::array<std::string, 4> words = {"bash", Write("build_plugins.sh", PluginsScript()),
                                      Write("plugins.cc", PluginsSource()),
                                      absl::StrCat(folder_, "/plugins.so")};
  std::array<char*, 5> arguments = {words[0].data(), words[1].data(), words[2].data(),
                                    words[3].data(), nullptr};
  pid_t child = 0;
  int status = 1;
  if (posix_spawnp(&child, "bash", nullptr, nullptr, arguments.data(), environ) == 0) {
    waitpid(child, &status, 0);
  }
  if (status == 0) return words[3];
  return absl::FailedPreconditionError(
      "cannot build the peers. They need PyTorch for CUDA in python3, the CUDA toolkit and a C++ "
      "compiler.");
}

Trace CycleTrace(absl::Span<const uint64_t> sizes, uint32_t delay) {
  constexpr uint32_t kAllocations = 20'000;
  Trace trace{.block_count = delay + 1, .stream_count = 1};
  auto add = [&](uint32_t number, bool is_free) {
    trace.events.push_back({sizes[number % sizes.size()], number % trace.block_count, 0, is_free});
  };
  for (uint32_t number = 0; number < kAllocations + delay; ++number) {
    if (number < kAllocations) add(number, /*is_free=*/false);
    if (number >= delay) add(number - delay, /*is_free=*/true);
  }
  return trace;
}

}  // namespace sluice::peers
