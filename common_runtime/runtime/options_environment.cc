#include "common_runtime/runtime/options_environment.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "common_runtime/runtime/annotated_options.h"
#include "common_runtime/runtime/options.pb.h"
#include "common_runtime/runtime/options_parser.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/base/quote.h"
#include "stream_executor/status_macros.h"

namespace sluice::internal {
namespace {

absl::Status Expected(absl::string_view what, absl::string_view value) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", not ", Quote(value)));
}

absl::StatusOr<bool> ParseBool(absl::string_view value) {
  bool result = false;
  if (!absl::SimpleAtob(value, &result)) return Expected("true or false", value);
  return result;
}

// Each of the next five functions returns the settings that a variable's value changes in
// `present`.

absl::StatusOr<OptionsProto> ForceGrowth(absl::string_view value, AnnotatedOptions& /*present*/) {
  SLUICE_ASSIGN_OR_RETURN(const bool grow, ParseBool(value));
  OptionsProto layer;
  layer.set_allow_growth(grow);
  return layer;
}

absl::StatusOr<OptionsProto> GarbageCollection(absl::string_view value, AnnotatedOptions& present) {
  SLUICE_ASSIGN_OR_RETURN(const bool collect, ParseBool(value));
  OptionsProto layer;
  if (!present.proto().has_garbage_collection()) layer.set_garbage_collection(collect);
  return layer;
}

absl::StatusOr<OptionsProto> ChooseAllocator(absl::string_view value,
                                             AnnotatedOptions& /*present*/) {
  OptionsProto layer;
  if (absl::EqualsIgnoreCase(value, "memory_guard")) {
    layer.set_allocator(OptionsProto::BFC);
    layer.mutable_debug()->set_guard(true);
    layer.mutable_debug()->set_nan_reset(true);
  } else if (absl::EqualsIgnoreCase(value, "cuda_malloc")) {
    layer.set_allocator(OptionsProto::PASSTHROUGH);
  } else if (absl::EqualsIgnoreCase(value, "cuda_malloc_async")) {
    layer.mutable_experimental()->set_use_cuda_malloc_async(true);
  } else {
    return Expected("memory_guard, cuda_malloc or cuda_malloc_async", value);
  }
  return layer;
}

absl::StatusOr<OptionsProto> HostLimit(absl::string_view value, AnnotatedOptions& present) {
  float limit = 0;
  if (!absl::SimpleAtof(value, &limit)) return Expected("a number of MiB", value);
  OptionsProto layer;
  if (present.proto().experimental().gpu_host_mem_limit_in_mb() == 0) {
    layer.mutable_experimental()->set_gpu_host_mem_limit_in_mb(limit);
  }
  return layer;
}

absl::StatusOr<OptionsProto> AnyOptions(absl::string_view value, AnnotatedOptions& present) {
  std::vector<std::string> warnings;
  absl::StatusOr<OptionsProto> layer = ParseOptions(value, &warnings);
  for (const std::string& warning : warnings) present.Warn("SLUICE_OPTIONS: " + warning);
  return layer;
}

struct Variable {
  const char* name;
  absl::StatusOr<OptionsProto> (*read)(absl::string_view value, AnnotatedOptions& present);
  // As in TensorFlow, a bad value is reported and the option stands.
  bool only_warns = false;
};

// Later variables win over earlier ones.
constexpr Variable kVariables[] = {
    {"TF_FORCE_GPU_ALLOW_GROWTH", ForceGrowth, /*only_warns=*/true},
    {"TF_ENABLE_GPU_GARBAGE_COLLECTION", GarbageCollection},
    {"TF_GPU_ALLOCATOR", ChooseAllocator},
    {"TF_GPU_HOST_MEM_LIMIT_IN_MB", HostLimit},
    {"SLUICE_OPTIONS", AnyOptions},
};

// Three settings choose the allocator. A variable that uses one overrides them all.
void YieldAllocatorChoice(const OptionsProto& layer, OptionsProto& present) {
  const bool turns_async_off = layer.experimental().has_use_cuda_malloc_async() &&
                               present.allocator() == OptionsProto::ASYNC;
  if (!turns_async_off && !layer.has_allocator() && layer.allocator_type().empty() &&
      !layer.experimental().use_cuda_malloc_async())
    return;
  present.clear_allocator();
  present.clear_allocator_type();
  if (present.has_experimental()) present.mutable_experimental()->clear_use_cuda_malloc_async();
}

// `virtual_devices` conflicts with the fraction and with the equal split. A variable that sets one
// side clears the other, and a variable's list replaces the earlier list.
void YieldLimits(const OptionsProto& layer, OptionsProto& present) {
  if (!layer.experimental().virtual_devices().empty()) {
    present.clear_per_process_gpu_memory_fraction();
    present.mutable_experimental()->clear_num_virtual_devices_per_gpu();
  } else if (!layer.has_per_process_gpu_memory_fraction() &&
             !layer.experimental().has_num_virtual_devices_per_gpu()) {
    return;
  }
  present.mutable_experimental()->clear_virtual_devices();
}

}  // namespace

absl::Status ApplyEnvironment(AnnotatedOptions& options) {
  for (const auto& [name, read, only_warns] : kVariables) {
    const absl::string_view value =
        absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv(name)));
    if (value.empty()) continue;
    const absl::StatusOr<OptionsProto> layer = read(value, options);
    if (layer.ok()) {
      YieldAllocatorChoice(*layer, options.proto());
      YieldLimits(*layer, options.proto());
      options.Override(*layer, name);
    } else if (only_warns) {
      options.Warn(absl::StrCat(name, " is ignored: ", layer.status().message()));
    } else {
      return WithContext(name, layer.status());
    }
  }
  return absl::OkStatus();
}

}  // namespace sluice::internal
