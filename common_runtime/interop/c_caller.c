// Shows that the header is C.

#include "common_runtime/interop/sluice.h"

const char* AllocateFromC(int device) {
  return sluice_alloc(1, device, NULL) == NULL ? sluice_last_error() : "";
}
