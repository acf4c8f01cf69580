#include "tools/cli/doctor/checkup.h"

#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/device.h"
#include "common_runtime/runtime/runtime.h"
#include "common_runtime/runtime/runtime_options.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/blas.h"
#include "stream_executor/cuda/driver_problem.h"
#include "stream_executor/device_description.h"
#include "stream_executor/executor.h"
#include "stream_executor/platform.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/stream.h"
#include "tools/cli/doctor/library.h"
#include "tools/cli/doctor/machine.h"

namespace sluice::cli {
namespace {

using Card = Checkup::Card;
using internal::FormatBytes;

constexpr bool kError = true;
constexpr bool kWarning = false;
// A card with less than this share free is in someone else's use.
constexpr uint64_t kCrowdedShare = 10;

constexpr absl::string_view kMendDriver =
    "Check that nvidia-smi works. If it does not, reinstall the driver and reboot.";
constexpr absl::string_view kMendDevice =
    "Look in nvidia-smi for other users of the card and for its compute mode, and in dmesg for Xid "
    "errors. To do without the card, leave it out of visible_device_list.";
constexpr absl::string_view kMendOptions =
    "Correct or remove the setting where it is made. docs/options.md lists them all.";

// Sluice's messages about the driver end in their remedy, after the findings.
std::pair<absl::string_view, absl::string_view> CauseAndRemedy(const absl::Status& error) {
  const absl::string_view text = error.message();
  const size_t findings = cuda::GetDriverProblem(error) ? text.rfind("kernel module") : 0;
  const size_t end = text.find(". ", findings);
  if (end == absl::string_view::npos) return {text, kMendDriver};
  return {text.substr(0, end), text.substr(end + 2)};
}

// Returns the loader's reason, from a message about a library, which has advice before that.
absl::string_view WithoutAdvice(const absl::Status& error) {
  constexpr absl::string_view kAdviceEnd = "LD_LIBRARY_PATH: ";
  const absl::string_view text = error.message();
  const size_t start = text.find(kAdviceEnd);
  return start == absl::string_view::npos ? text : text.substr(start + kAdviceEnd.size());
}

// The buffer comes straight from the driver, because the options' allocator may reserve the whole
// card.
absl::Status FillAndReadBack(Executor& executor, Stream& stream) {
  constexpr uint32_t kPattern = 0x51C1CE00;
  std::array<uint32_t, 256> words{};
  SLUICE_ASSIGN_OR_RETURN(const auto buffer, executor.Allocate<uint32_t>(words.size()));
  SLUICE_RETURN_IF_ERROR(stream.Fill(buffer, kPattern));
  SLUICE_RETURN_IF_ERROR(stream.CopyToHost(buffer, absl::MakeSpan(words)));
  if (absl::c_all_of(words, [](uint32_t word) { return word == kPattern; }))
    return absl::OkStatus();
  return absl::DataLossError("its memory did not keep what was written");
}

absl::Status StartBlas(Executor& executor, Stream& stream) {
  SLUICE_ASSIGN_OR_RETURN(const auto blas, Blas::Create(executor));
  SLUICE_RETURN_IF_ERROR(blas->WarmUp(stream));
  return stream.Synchronize();
}

class Doctor {
 public:
  Doctor(const Machine& machine, absl::FunctionRef<void(absl::string_view)> announce)
      : machine_(machine), announce_(announce) {}

  Checkup Examine(RuntimeOptions options) && {
    const absl::Status environment = options.ApplyEnvironment();
    checkup_.options = options.ToString();
    Platform* const platform = CheckDriver(options.proto().platform());
    ListCards(machine_.cuda);
    if (platform == &machine_.host) ListCards(machine_.host);
    CheckLibraries(platform);
    if (!environment.ok()) {
      Add(kError, "options", environment.message(), kMendOptions);
    } else if (platform == nullptr) {
      CheckRuntime(Runtime::Create(std::move(options)));
    } else if (platform->DeviceCount().value_or(0) > 0) {
      CheckRuntime(Runtime::Create(*platform, std::move(options)));
    }
    return std::move(checkup_);
  }

 private:
  void Add(bool is_error, absl::string_view area, absl::string_view message,
           absl::string_view remedy) {
    checkup_.problems.push_back(
        {is_error, std::string(area), std::string(message), std::string(remedy)});
  }

  // Returns the platform that Runtime::Create would choose, or null if `wanted` names none.
  Platform* CheckDriver(absl::string_view wanted) {
    announce_("Starting the driver");
    const absl::StatusOr<int> count = machine_.cuda.DeviceCount();
    absl::Status status = count.status();
    if (count.ok() && *count == 0) status = machine_.driver.Explain(cuda::DriverProblem::kNoDevice);
    if (status.ok()) status = machine_.driver.CheckSupportsToolkit(machine_.toolkit_version);

    Platform* chosen = nullptr;
    if (wanted.empty()) chosen = absl::IsUnavailable(status) ? &machine_.host : &machine_.cuda;
    for (Platform* platform : {&machine_.cuda, &machine_.host}) {
      if (absl::EqualsIgnoreCase(wanted, platform->name())) chosen = platform;
    }
    if (!status.ok()) {
      const auto [cause, remedy] = CauseAndRemedy(status);
      has_bad_driver_ = chosen == &machine_.cuda;
      Add(/*is_error=*/has_bad_driver_, "driver", cause, remedy);
    }
    return chosen;
  }

  void ListCards(Platform& platform) {
    const int count = platform.DeviceCount().value_or(0);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      Card card{std::string(platform.name()), ordinal};
      if (auto description = platform.DescribeDevice(ordinal); description.ok()) {
        card.description = *std::move(description);
        checkup_.cards.push_back(std::move(card));
      } else {
        Add(kWarning, "device",
            absl::StrCat(Label(card), " does not answer: ", description.status().message()),
            kMendDevice);
      }
    }
  }

  void CheckLibraries(const Platform* platform) {
    for (const Library& library : machine_.libraries) {
      const bool is_needed = platform != nullptr && library.platform == platform->name() &&
                             library.purpose == kForBlas;
      has_blas_ |= is_needed && library.status.ok();
      if (library.status.ok()) continue;
      Add(/*is_error=*/is_needed, "library",
          absl::StrCat(library.platform, " has no ", library.purpose, " without ", library.name,
                       ": ", WithoutAdvice(library.status)),
          library.remedy);
    }
  }

  void CheckRuntime(const absl::StatusOr<std::unique_ptr<Runtime>>& created) {
    if (!created.ok()) {
      const bool blames_options = absl::IsInvalidArgument(created.status());
      return Add(kError, blames_options ? "options" : "device", created.status().message(),
                 blames_options ? kMendOptions : kMendDevice);
    }
    const Runtime& runtime = **created;
    checkup_.platform = runtime.platform().name();
    checkup_.options = runtime.options().ToString();
    for (const std::string& warning : runtime.options().warnings()) {
      Add(kWarning, "options", warning, kMendOptions);
    }
    CheckSnapshotPath(runtime.options().proto().debug().snapshot_path());
    for (Card& card : checkup_.cards) {
      if (card.platform != checkup_.platform) continue;
      for (const Device* device : runtime.devices()) {
        if (device->platform_id().value() == card.ordinal)
          card.logical_devices.push_back(device->name());
      }
      if (card.logical_devices.empty()) continue;
      announce_(absl::StrCat("Trying ", Label(card)));
      if (const absl::Status status = TryCard(runtime, card); !status.ok()) {
        Add(kError, "device", absl::StrCat(Label(card), " does not work: ", status.message()),
            kMendDevice);
      }
    }
  }

  void CheckSnapshotPath(const std::string& path) {
    const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
    if (path.empty() || access(path.c_str(), W_OK) == 0 || access(folder.c_str(), W_OK) == 0)
      return;
    Add(kWarning, "options",
        absl::StrCat("a snapshot cannot be written to ", internal::ShowPath(path)),
        "Give debug.snapshot_path a folder that exists and that the program may write to.");
  }

  absl::Status TryCard(const Runtime& runtime, Card& card) {
    SLUICE_ASSIGN_OR_RETURN(Executor* const executor, runtime.platform().GetExecutor(card.ordinal));
    SLUICE_ASSIGN_OR_RETURN(const MemoryInfo memory, executor->GetMemoryInfo());
    card.free_bytes = memory.free_bytes;
    CheckRoom(card, memory, runtime.options().proto().headroom_mb());
    if (const absl::Status pages = executor->GetVirtualMemory().status(); !pages.ok()) {
      Add(kWarning, "device",
          absl::StrCat("on ", Label(card),
                       " the paged allocator cannot stitch pages, and so can "
                       "fragment: ",
                       pages.message()),
          "Use a card and a driver that support virtual memory, or allow for the holes: "
          "'sluice replay --allocator=bfc' gives an idea of them.");
    }

    SLUICE_ASSIGN_OR_RETURN(const auto stream, executor->CreateStream());
    SLUICE_RETURN_IF_ERROR(FillAndReadBack(*executor, *stream));
    if (!has_blas_ || has_bad_driver_) return absl::OkStatus();
    if (const absl::Status blas = StartBlas(*executor, *stream); !blas.ok()) {
      Add(kError, "library",
          absl::StrCat("BLAS does not start on ", Label(card), ": ", blas.message()),
          "Check that the card has memory free, and that the library supports it.");
    }
    return absl::OkStatus();
  }

  void CheckRoom(const Card& card, const MemoryInfo& memory, double headroom_mb) {
    const auto headroom_bytes = static_cast<uint64_t>(headroom_mb * (1 << 20));
    const bool is_full = memory.free_bytes <= headroom_bytes;
    if (!is_full && memory.free_bytes >= memory.total_bytes / kCrowdedShare) return;
    Add(/*is_error=*/is_full, "device",
        absl::StrCat(Label(card), " has only ", FormatBytes(memory.free_bytes), " free of ",
                     FormatBytes(memory.total_bytes), ", and the headroom is ",
                     FormatBytes(headroom_bytes)),
        "Stop the processes that nvidia-smi lists, lower headroom_mb, or choose another card with "
        "visible_device_list.");
  }

  static std::string Label(const Card& card) {
    return absl::StrCat(card.platform, " device ", card.ordinal);
  }

  const Machine& machine_;
  const absl::FunctionRef<void(absl::string_view)> announce_;
  Checkup checkup_;
  // Whether the chosen platform's BLAS library loads.
  bool has_blas_ = false;
  // Whether the chosen platform's driver has been reported as a problem.
  bool has_bad_driver_ = false;
};

}  // namespace

std::string Checkup::Card::compute_capability() const {
  const auto [major, minor] = description.compute_capability;
  return major == 0 ? "" : absl::StrCat(major, ".", minor);
}

bool Checkup::has_error() const {
  return absl::c_any_of(problems, [](const Problem& problem) { return problem.is_error; });
}

Checkup Examine(const Machine& machine, RuntimeOptions options,
                absl::FunctionRef<void(absl::string_view)> announce) {
  return Doctor(machine, announce).Examine(std::move(options));
}

}  // namespace sluice::cli
