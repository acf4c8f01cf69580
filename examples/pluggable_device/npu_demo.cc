// Registers the platform, and gets ids, allocators and a Runtime for it from options alone.

#include <cstddef>
#include <cstdint>
#include <iostream>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "common_runtime/runtime/runtime.h"
#include "examples/pluggable_device/npu_platform.h"
#include "stream_executor/platform_manager.h"
#include "stream_executor/status_macros.h"

namespace {

constexpr absl::string_view kOptions = R"pb(
  platform: "toy"
  visible_device_list: "1"
  experimental { virtual_devices { memory_limit_mb: [ 64, 16 ] } }
)pb";

void Count(int32_t* values, int32_t count) {
  for (int32_t i = 0; i < count; ++i) values[i] = i + 1;
}

absl::Status Run() {
  sluice::PlatformManager::Global().Register(npu::CreatePlatform());
  SLUICE_ASSIGN_OR_RETURN(auto options, sluice::RuntimeOptions::Parse(kOptions));
  SLUICE_RETURN_IF_ERROR(options.ApplyEnvironment());
  SLUICE_ASSIGN_OR_RETURN(const auto runtime, sluice::Runtime::Create(options));
  for (const sluice::Device* device : runtime->devices()) {
    absl::PrintF("%s is on card %v\n", device->name(), device->platform_id());
  }

  SLUICE_ASSIGN_OR_RETURN(sluice::Device * device, runtime->FindDevice("/npu:1"));
  SLUICE_ASSIGN_OR_RETURN(const auto stream, device->CreateStream());
  SLUICE_ASSIGN_OR_RETURN(const sluice::Module module, device->LoadModule(""));
  SLUICE_ASSIGN_OR_RETURN(const auto count, module.GetKernel("Count", Count));
  SLUICE_ASSIGN_OR_RETURN(const auto values, device->Allocate<int32_t>(4, *stream));
  SLUICE_RETURN_IF_ERROR(stream->Launch(count, {1, 1}, values, 4));
  std::vector<int32_t> result(values.size());
  SLUICE_RETURN_IF_ERROR(stream->CopyToHost(values, absl::MakeSpan(result)));
  absl::PrintF("%s counts %s\n", device->name(), absl::StrJoin(result, " "));

  absl::PrintF("past its limit: %s\n",
               device->Allocate<std::byte>(32 << 20, *stream).status().message());
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << "npu_demo: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
