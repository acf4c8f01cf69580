// The fake's entry points, by area.

#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "cuda.h"
#include "cudaTypedefs.h"

// An Export of the function `name`, checked against the signature of that API version.
#define SLUICE_FAKE_EXPORT(name, version) \
  Export { "cu" #name, version, reinterpret_cast<void*>(PFN_cu##name##_v##version{name}) }

namespace sluice::cuda::fake {

struct Export {
  absl::string_view name;
  int version;
  void* address;
};

std::vector<Export> DeviceFunctions();
std::vector<Export> MemoryFunctions();
std::vector<Export> PointerFunctions();
std::vector<Export> VirtualMemoryFunctions();
std::vector<Export> PoolFunctions();
std::vector<Export> StreamFunctions();
std::vector<Export> CaptureFunctions();
std::vector<Export> GraphFunctions();
std::vector<Export> ModuleFunctions();
std::vector<Export> TensorMapFunctions();

// The fake cuBLAS's dlsym.
void* FindCublasSymbol(const char* symbol);

}  // namespace sluice::cuda::fake
