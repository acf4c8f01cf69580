#include "stream_executor/host/host_virtual_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <iterator>
#include <limits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "stream_executor/base/fork.h"
#include "stream_executor/base/mutex.h"
#include "stream_executor/base/unique_id.h"
#include "stream_executor/file_descriptor.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::host {
namespace {

using internal::MutexLock;

constexpr uint64_t kGranularity = HostVirtualMemory::kGranularity;

absl::Status CheckSize(uint64_t bytes) {
  if (bytes != 0 && bytes % kGranularity == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "%d bytes is not a positive multiple of the granularity, %d", bytes, kGranularity));
}

// Returns the error of the system call that has just failed.
absl::Status SystemRefusal(absl::string_view what) {
  return absl::ResourceExhaustedError(absl::ErrnoToStatus(errno, what).message());
}

// Addresses that fault when touched. Given an `address`, they replace whatever is there.
void* MapNothing(void* address, uint64_t bytes) {
  const int placement = address != nullptr ? MAP_FIXED : 0;
  return mmap(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placement,
              -1, 0);
}

void ReturnAddresses(uintptr_t start, uintptr_t end) {
  if (start != end) munmap(reinterpret_cast<void*>(start), end - start);
}

// Adds `bytes` to a file in memory, which it creates if need be.
absl::Status Lengthen(FileDescriptor& file, uint64_t file_bytes, uint64_t bytes) {
  if (!file.is_open()) file = FileDescriptor(memfd_create("sluice pages", MFD_CLOEXEC));
  if (!file.is_open()) return SystemRefusal("cannot create the file that holds pages");
  if (bytes > std::numeric_limits<off_t>::max() - file_bytes) {
    return absl::ResourceExhaustedError("the file that holds pages cannot be that large");
  }
  // Past this limit the system does not refuse, but ends the process with SIGXFSZ.
  if (rlimit size{}; getrlimit(RLIMIT_FSIZE, &size) == 0 && file_bytes + bytes > size.rlim_cur) {
    return absl::FailedPreconditionError(
        "the Host platform keeps pages in a file in memory, which would pass the process's limit "
        "on the size of files. Raise `ulimit -f`");
  }
  if (ftruncate(file.number(), static_cast<off_t>(file_bytes + bytes)) != 0) {
    return SystemRefusal("cannot grow the file that holds pages");
  }
  return absl::OkStatus();
}

absl::StatusOr<FileDescriptor> Duplicate(const FileDescriptor& file) {
  FileDescriptor copy(fcntl(file.number(), F_DUPFD_CLOEXEC, 0));
  if (!copy.is_open()) return SystemRefusal("cannot open a page's descriptor");
  return copy;
}

}  // namespace

HostVirtualMemory::~HostVirtualMemory() {
  for (const auto& [start, bytes] : reserved_bytes_) ReturnAddresses(start, start + bytes);
}

absl::StatusOr<void*> HostVirtualMemory::Reserve(uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Reserve"));
  SLUICE_RETURN_IF_ERROR(CheckSize(bytes));
  // mmap aligns only to the system's pages, so ask for more and give back both ends.
  const uint64_t padded_bytes = bytes + kGranularity;
  if (padded_bytes < bytes) return absl::ResourceExhaustedError("out of addresses");
  SLUICE_RETURN_IF_ERROR(quota_.Claim(1));
  void* const padded = MapNothing(nullptr, padded_bytes);
  if (padded == MAP_FAILED) return SystemRefusal("out of addresses");
  const auto first = reinterpret_cast<uintptr_t>(padded);
  const uintptr_t start = (first + kGranularity - 1) / kGranularity * kGranularity;
  ReturnAddresses(first, start);
  ReturnAddresses(start + bytes, first + padded_bytes);

  MutexLock lock(mutex_);
  reserved_bytes_[start] = bytes;
  return reinterpret_cast<void*>(start);
}

absl::Status HostVirtualMemory::Unreserve(void* address, uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Unreserve"));
  const auto start = reinterpret_cast<uintptr_t>(address);
  MutexLock lock(mutex_);
  const auto reservation = reserved_bytes_.find(start);
  if (reservation == reserved_bytes_.end() || reservation->second != bytes) {
    return absl::InvalidArgumentError("the range is not a whole reservation");
  }
  if (AnyMapped(start, start + bytes)) {
    return absl::InvalidArgumentError("a page is still mapped in the reservation");
  }
  reserved_bytes_.erase(reservation);
  ReturnAddresses(start, start + bytes);
  return absl::OkStatus();
}

absl::StatusOr<PhysicalPage> HostVirtualMemory::CreatePage(uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreatePage"));
  SLUICE_RETURN_IF_ERROR(CheckSize(bytes));
  SLUICE_RETURN_IF_ERROR(budget_.Charge(bytes));
  MutexLock lock(mutex_);
  const absl::StatusOr<uint64_t> offset = GrowFile(bytes);
  if (!offset.ok()) {
    budget_.Refund(bytes);
    return offset.status();
  }
  return AddPage({*offset, bytes});
}

absl::StatusOr<PhysicalPage> HostVirtualMemory::CreateExportablePage(uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("CreateExportablePage"));
  SLUICE_RETURN_IF_ERROR(CheckSize(bytes));
  SLUICE_RETURN_IF_ERROR(budget_.Charge(bytes));
  Page page{.bytes = bytes};
  if (absl::Status status = Lengthen(page.own_file, 0, bytes); !status.ok()) {
    budget_.Refund(bytes);
    return status;
  }
  MutexLock lock(mutex_);
  return AddPage(std::move(page));
}

absl::StatusOr<FileDescriptor> HostVirtualMemory::ExportPage(PhysicalPage page) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("ExportPage"));
  MutexLock lock(mutex_);
  SLUICE_RETURN_IF_ERROR(CheckLive(page));
  const FileDescriptor& file = pages_.at(page.handle).own_file;
  if (!file.is_open()) return absl::InvalidArgumentError("the page was not created exportable");
  return Duplicate(file);
}

absl::StatusOr<PhysicalPage> HostVirtualMemory::ImportPage(const FileDescriptor& exported,
                                                           uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("ImportPage"));
  SLUICE_RETURN_IF_ERROR(CheckSize(bytes));
  if (struct stat file{};
      fstat(exported.number(), &file) != 0 || static_cast<uint64_t>(file.st_size) != bytes) {
    return absl::InvalidArgumentError("the descriptor is not that of a page of this size");
  }
  SLUICE_ASSIGN_OR_RETURN(FileDescriptor file, Duplicate(exported));
  MutexLock lock(mutex_);
  return AddPage({.bytes = bytes, .own_file = std::move(file), .is_imported = true});
}

PhysicalPage HostVirtualMemory::AddPage(Page page) {
  const PhysicalPage added{internal::NextId<Page>(), page.bytes};
  pages_[added.handle] = std::move(page);
  return added;
}

absl::Status HostVirtualMemory::ReleasePage(PhysicalPage page) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("ReleasePage"));
  MutexLock lock(mutex_);
  SLUICE_RETURN_IF_ERROR(CheckLive(page));
  const Page& live = pages_.at(page.handle);
  if (live.mappings > 0) return absl::InvalidArgumentError("the page is still mapped");
  if (!live.own_file.is_open() &&
      fallocate(file_.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(live.offset), static_cast<off_t>(live.bytes)) != 0) {
    return absl::ErrnoToStatus(errno, "cannot give the page's memory back");
  }
  if (!live.is_imported) budget_.Refund(page.bytes);
  pages_.erase(page.handle);
  return absl::OkStatus();
}

absl::Status HostVirtualMemory::Map(void* address, absl::Span<const PhysicalPage> pages) {
  return MapWith(PROT_READ | PROT_WRITE, address, pages);
}

absl::Status HostVirtualMemory::MapReadOnly(void* address, absl::Span<const PhysicalPage> pages) {
  return MapWith(PROT_READ, address, pages);
}

absl::Status HostVirtualMemory::MapWith(int protection, void* address,
                                        absl::Span<const PhysicalPage> pages) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Map"));
  const auto start = reinterpret_cast<uintptr_t>(address);
  MutexLock lock(mutex_);
  SLUICE_RETURN_IF_ERROR(CheckMappable(start, pages));

  const std::vector<Run> runs = RunsOf(pages);
  // The runs may also split a hole in two, which takes one more mapping.
  SLUICE_RETURN_IF_ERROR(quota_.Claim(static_cast<int64_t>(runs.size()) + 1));
  uintptr_t next = start;
  for (const auto& [file, offset, bytes] : runs) {
    if (mmap(reinterpret_cast<void*>(next), bytes, protection, MAP_SHARED | MAP_FIXED, file,
             static_cast<off_t>(offset)) == MAP_FAILED) {
      absl::Status refusal = SystemRefusal("cannot map a page (see vm.max_map_count)");
      MapNothing(address, next + bytes - start);
      return refusal;
    }
    next += bytes;
  }

  next = start;
  for (const PhysicalPage& page : pages) {
    mappings_[next] = page;
    ++pages_.at(page.handle).mappings;
    next += page.bytes;
  }
  return absl::OkStatus();
}

absl::Status HostVirtualMemory::Unmap(void* address, uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(internal::RefuseAfterFork("Unmap"));
  SLUICE_RETURN_IF_ERROR(CheckSize(bytes));
  const auto start = reinterpret_cast<uintptr_t>(address);
  MutexLock lock(mutex_);
  const auto first = mappings_.find(start);
  auto last = first;
  uint64_t covered = 0;
  for (; covered < bytes && last != mappings_.end() && last->first == start + covered; ++last) {
    covered += last->second.bytes;
  }
  if (covered != bytes) {
    return absl::InvalidArgumentError("the range is not made of whole mapped pages");
  }
  // A hole in a run makes three mappings of one.
  if (quota_.ClaimIfPlentiful(2) && MapNothing(address, bytes) == MAP_FAILED) {
    return SystemRefusal("cannot unmap a page (see vm.max_map_count)");
  }
  for (auto it = first; it != last; ++it) --pages_.at(it->second.handle).mappings;
  mappings_.erase(first, last);
  return absl::OkStatus();
}

std::vector<HostVirtualMemory::Run> HostVirtualMemory::RunsOf(
    absl::Span<const PhysicalPage> pages) const {
  std::vector<Run> runs;
  for (const PhysicalPage& page : pages) {
    const Page& live = pages_.at(page.handle);
    const int file = (live.own_file.is_open() ? live.own_file : file_).number();
    if (runs.empty() || runs.back().file != file ||
        runs.back().offset + runs.back().bytes != live.offset) {
      runs.push_back({file, live.offset});
    }
    runs.back().bytes += page.bytes;
  }
  return runs;
}

absl::StatusOr<uint64_t> HostVirtualMemory::GrowFile(uint64_t bytes) {
  SLUICE_RETURN_IF_ERROR(Lengthen(file_, file_bytes_, bytes));
  file_bytes_ += bytes;
  return file_bytes_ - bytes;
}

absl::Status HostVirtualMemory::CheckLive(PhysicalPage page) const {
  const auto live = pages_.find(page.handle);
  if (live != pages_.end() && live->second.bytes == page.bytes) return absl::OkStatus();
  return absl::InvalidArgumentError("this device has no such page");
}

absl::Status HostVirtualMemory::CheckMappable(uintptr_t start,
                                              absl::Span<const PhysicalPage> pages) const {
  if (pages.empty()) return absl::InvalidArgumentError("there are no pages to map");
  if (start % kGranularity != 0) {
    return absl::InvalidArgumentError("the address is not a multiple of the granularity");
  }
  uintptr_t limit = 0;
  if (auto after = reserved_bytes_.upper_bound(start); after != reserved_bytes_.begin()) {
    limit = std::prev(after)->first + std::prev(after)->second;
  }
  uintptr_t end = start;
  for (const PhysicalPage& page : pages) {
    SLUICE_RETURN_IF_ERROR(CheckLive(page));
    if (end > limit || page.bytes > limit - end) {
      return absl::InvalidArgumentError("the range is not inside a reservation");
    }
    end += page.bytes;
  }
  if (!AnyMapped(start, end)) return absl::OkStatus();
  return absl::InvalidArgumentError("a page is already mapped in the range");
}

bool HostVirtualMemory::AnyMapped(uintptr_t start, uintptr_t end) const {
  const auto after = mappings_.lower_bound(end);
  if (after == mappings_.begin()) return false;
  const auto& [address, page] = *std::prev(after);
  return address + page.bytes > start;
}

}  // namespace sluice::host
