#include "common_runtime/resilience/fault_scenarios.h"

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common_runtime/allocator/budget_allocator.h"
#include "common_runtime/allocator/memory_pool.h"
#include "common_runtime/interop/native_allocator.h"
#include "common_runtime/runtime/runtime_fixture.h"
#include "common_runtime/sharing/exporter.h"
#include "common_runtime/sharing/shared_event.h"
#include "common_runtime/sharing/shared_memory.h"
#include "cuda.h"
#include "stream_executor/base/messages.h"
#include "stream_executor/blas.h"
#include "stream_executor/conformance/kernels.h"
#include "stream_executor/cuda/backend/cuda_stream.h"
#include "stream_executor/cuda/blas/cublas_plugin.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/cuda/context.h"
#include "stream_executor/cuda/test_fatbin.h"
#include "stream_executor/float16.h"
#include "stream_executor/graph.h"
#include "stream_executor/status_macros.h"
#include "stream_executor/virtual_memory.h"

namespace sluice::test {
namespace {

template <typename T>
absl::Status ExpectEnds(Stream& stream, const DeviceMemory<T>& view, T expected) {
  for (const uint64_t index : {uint64_t{0}, view.size() - 1}) {
    std::remove_const_t<T> value{};
    SLUICE_RETURN_IF_ERROR(stream.CopyToHost(*view.Slice(index, 1), absl::MakeSpan(&value, 1)));
    if (value != expected) return absl::DataLossError("a result is wrong");
  }
  return absl::OkStatus();
}

absl::StatusOr<Buffer<float>> Filled(Session& s, uint64_t count, float value) {
  SLUICE_ASSIGN_OR_RETURN(auto buffer, s.device->Allocate<float>(count, *s.stream));
  SLUICE_RETURN_IF_ERROR(s.stream->Fill(buffer, value));
  return buffer;
}

// Grows, shares a block between two streams, frees it under their work, and trims.
absl::Status Exercise(Session& s, Allocator& allocator) {
  SLUICE_ASSIGN_OR_RETURN(const auto kept, allocator.Allocate<int>(64, *s.stream));
  // A busy stream takes more calls to follow. It is held only briefly, since a free may wait for
  // it.
  std::promise<void> release;
  SLUICE_RETURN_IF_ERROR(s.stream->AddHostTask(
      [released = release.get_future()] { released.wait_for(std::chrono::milliseconds(1)); }));
  {
    SLUICE_ASSIGN_OR_RETURN(const auto shared, allocator.Allocate<int>(64, *s.side_stream));
    SLUICE_RETURN_IF_ERROR(s.side_stream->Fill(shared, 7));
    SLUICE_RETURN_IF_ERROR(s.stream->WaitFor(*s.side_stream));
    SLUICE_RETURN_IF_ERROR(s.stream->Copy(shared, kept));
  }
  SLUICE_ASSIGN_OR_RETURN(const auto next, allocator.Allocate<int>(64, *s.side_stream));
  SLUICE_RETURN_IF_ERROR(s.side_stream->Fill(next, 8));
  release.set_value();
  SLUICE_RETURN_IF_ERROR(ExpectEnds(*s.stream, kept, 7));
  return allocator.Trim();
}

absl::Status DeviceMemoryRequest(Session& s) {
  SLUICE_ASSIGN_OR_RETURN(const auto allocator, s.device->GetAllocator());
  return Exercise(s, *allocator);
}

// Two pools take turns with all of a limit, and the first keeps its contents.
absl::Status SleepRequest(Session& s) {
  constexpr uint64_t kBytes = 2 << 20;
  SLUICE_ASSIGN_OR_RETURN(const auto other, CreateMemoryPool(s.stream->executor(), {kBytes}));
  SLUICE_ASSIGN_OR_RETURN(const auto pool, other->CreateSibling("weights"));
  SLUICE_ASSIGN_OR_RETURN(const auto weights, pool->Allocate<char>(kBytes, *s.stream));
  const DeviceMemory<char> end = *weights.Slice(kBytes - 8, 8);
  SLUICE_RETURN_IF_ERROR(s.side_stream->WaitFor(*s.stream));
  SLUICE_RETURN_IF_ERROR(s.side_stream->Fill(end, 'w'));
  SLUICE_RETURN_IF_ERROR(s.side_stream->Synchronize());
  absl::Status status = [&] {
    SLUICE_RETURN_IF_ERROR(pool->Sleep());
    SLUICE_RETURN_IF_ERROR(other->Allocate<char>(kBytes, *s.stream).status());
    SLUICE_RETURN_IF_ERROR(pool->Wake({.keeps_host_copy = true}));
    return pool->Sleep({Contents::kUnchanged});
  }();
  // Whatever has failed, nothing is lost.
  absl::Status woken = pool->Wake();
  if (!woken.ok()) woken = pool->Wake();
  SLUICE_RETURN_IF_ERROR(woken);
  SLUICE_RETURN_IF_ERROR(ExpectEnds(*s.stream, end, 'w'));
  return status;
}

absl::Status GrowthRequest(Session& s) {
  constexpr uint64_t kPage = 2 << 20;
  SLUICE_ASSIGN_OR_RETURN(const auto pool, CreateMemoryPool(s.stream->executor()));
  SLUICE_ASSIGN_OR_RETURN(auto cache, pool->AllocateGrowable<char>(8 * kPage, *s.stream));
  SLUICE_RETURN_IF_ERROR(cache.Resize(8, *s.stream));
  SLUICE_RETURN_IF_ERROR(s.stream->Fill(cache.view(), 'k'));
  SLUICE_RETURN_IF_ERROR(cache.Resize(3 * kPage, *s.stream));
  SLUICE_RETURN_IF_ERROR(s.stream->Fill(*cache.view().Slice(2 * kPage, 8), 'v'));
  SLUICE_RETURN_IF_ERROR(cache.Resize(8, *s.stream));
  return ExpectEnds(*s.stream, cache.view(), 'k');
}

// The process imports its own buffer and event.
absl::Status SharingRequest(Session& s) {
  Executor& executor = s.stream->executor();
  SLUICE_ASSIGN_OR_RETURN(const auto importer, CreateMemoryPool(executor));
  SLUICE_ASSIGN_OR_RETURN(const auto pool,
                          importer->CreateSibling("shared", {.is_shareable = true}));
  SLUICE_ASSIGN_OR_RETURN(const auto buffer, pool->AllocateApart<char>(8, *s.stream));
  SLUICE_ASSIGN_OR_RETURN(const Exporter exporter, Exporter::Create());
  SLUICE_ASSIGN_OR_RETURN(const Export offer,
                          exporter.Share(*pool, buffer, {.is_read_only = true}));
  SLUICE_ASSIGN_OR_RETURN(const ExportedEvent written, exporter.CreateEvent());
  SLUICE_ASSIGN_OR_RETURN(const auto shared,
                          SharedMemory::Import(offer.ticket(), *importer, *s.side_stream));
  SLUICE_ASSIGN_OR_RETURN(const auto ready, ImportedEvent::Import(written.ticket(), executor));
  // An event that has passed would need no wait.
  std::promise<void> release;
  SLUICE_RETURN_IF_ERROR(
      s.stream->AddHostTask([released = release.get_future()] { released.wait(); }));
  SLUICE_RETURN_IF_ERROR(s.stream->Fill(buffer, 's'));
  SLUICE_RETURN_IF_ERROR(written.Record(*s.stream));
  SLUICE_RETURN_IF_ERROR(ready.OrderBefore(*s.side_stream));
  release.set_value();
  SLUICE_ASSIGN_OR_RETURN(const auto view, shared.View<const char>());
  return ExpectEnds<const char>(*s.side_stream, view, 's');
}

absl::Status FileRequest(Session& s) {
  // The first byte of any program.
  constexpr char kElfMagic = 0x7f;
  SLUICE_ASSIGN_OR_RETURN(const auto buffer, s.device->Allocate<char>(1, *s.stream));
  SLUICE_RETURN_IF_ERROR(s.stream->CopyFromFile("/proc/self/exe", 0, buffer));
  return ExpectEnds(*s.stream, buffer, kElfMagic);
}

absl::Status RegistrationRequest(Session& s) {
  Executor& executor = s.stream->executor();
  const auto text = std::make_shared<std::vector<char>>(8, 'r');
  SLUICE_ASSIGN_OR_RETURN(const auto registered,
                          executor.RegisterHostMemory(absl::MakeSpan(*text), text));
  SLUICE_ASSIGN_OR_RETURN(const auto huge, executor.Allocate<char>(2 << 20, MemoryKind::kPinned));
  SLUICE_RETURN_IF_ERROR(s.stream->Copy(registered, *huge.Slice(0, 8)));
  return ExpectEnds(*s.stream, *huge.Slice(0, 8), 'r');
}

absl::Status PinnedRequest(Session& s) {
  SLUICE_ASSIGN_OR_RETURN(const auto allocator, s.device->GetPinnedAllocator());
  s.other_pool = allocator.get();
  return Exercise(s, *allocator);
}

absl::Status BudgetRequest(Session& s) {
  SLUICE_ASSIGN_OR_RETURN(const auto pool, s.device->GetAllocator());
  SLUICE_ASSIGN_OR_RETURN(const auto budget, CreateBudgetAllocator(pool, {"budget", 4096}));
  return Exercise(s, *budget);
}

// Fills a pool of four pages, and then needs two that are apart.
absl::Status StitchRequest(Session& s) {
  constexpr AllocateOptions kPatient{.wait_for_frees = absl::Seconds(10)};
  std::array<Buffer<char>, 4> pages;
  for (Buffer<char>& page : pages) {
    SLUICE_ASSIGN_OR_RETURN(page, s.device->Allocate<char>(2 << 20, *s.stream, kPatient));
  }
  SLUICE_RETURN_IF_ERROR(s.stream->Fill(*pages[1].Slice(0, 8), 'a'));
  pages[0].Reset();
  pages[2].Reset();
  SLUICE_ASSIGN_OR_RETURN(const auto both,
                          s.device->Allocate<char>(4 << 20, *s.side_stream, kPatient));
  SLUICE_RETURN_IF_ERROR(s.side_stream->Fill(*both.Slice(3 << 20, 8), 'b'));
  SLUICE_RETURN_IF_ERROR(ExpectEnds(*s.side_stream, *both.Slice(3 << 20, 8), 'b'));
  return ExpectEnds(*s.stream, *pages[1].Slice(0, 8), 'a');
}

// Two pools take turns with all of a limit, the second with a raw block that two streams use.
absl::Status SiblingRequest(Session& s) {
  constexpr uint64_t kBytes = 4 << 20;
  SLUICE_ASSIGN_OR_RETURN(const auto first, CreateMemoryPool(s.stream->executor(), {kBytes}));
  SLUICE_ASSIGN_OR_RETURN(const auto second, first->CreateSibling("second"));
  {
    SLUICE_ASSIGN_OR_RETURN(const auto block, first->Allocate<char>(kBytes, *s.stream));
    SLUICE_RETURN_IF_ERROR(s.stream->Fill(*block.Slice(0, 8), 'a'));
  }
  SLUICE_ASSIGN_OR_RETURN(void* const raw, second->AllocateRaw(kBytes, *s.stream));
  const auto view = DeviceMemory<char>::Adopt(static_cast<char*>(raw), 8);
  SLUICE_RETURN_IF_ERROR(second->RecordRawUse(raw, *s.side_stream));
  SLUICE_RETURN_IF_ERROR(s.side_stream->WaitFor(*s.stream));
  SLUICE_RETURN_IF_ERROR(s.side_stream->Fill(view, 'b'));
  SLUICE_RETURN_IF_ERROR(ExpectEnds(*s.side_stream, view, 'b'));
  SLUICE_RETURN_IF_ERROR(second->DeallocateRaw(raw, *s.stream));
  return first->Allocate<char>(kBytes, *s.stream).status();
}

template <typename T>
absl::Status FillAs(Stream& stream, const DeviceMemory<std::byte>& bytes, T value) {
  return stream.Fill(*bytes.Slice(0, 48)->As<T>(), value);
}

absl::Status CopyRequest(Session& s) {
  Stream& stream = *s.stream;
  // The least for which a copy asks what kind of memory it has been given.
  static const std::vector<std::byte>& large = *new std::vector<std::byte>(4 << 20, std::byte{5});
  SLUICE_ASSIGN_OR_RETURN(const auto bytes, stream.executor().Allocate<std::byte>(large.size()));
  SLUICE_RETURN_IF_ERROR(FillAs<uint8_t>(stream, bytes, 1));
  SLUICE_RETURN_IF_ERROR(FillAs<uint16_t>(stream, bytes, 0x0102));
  SLUICE_RETURN_IF_ERROR(FillAs<uint64_t>(stream, bytes, 0x0102030405060708));
  SLUICE_RETURN_IF_ERROR((FillAs<std::array<char, 3>>(stream, bytes, {1, 2, 3})));
  // The C interface's streams lack the back end's kernels.
  SLUICE_ASSIGN_OR_RETURN(const auto bare,
                          cuda::BorrowStream(*cuda::ContextOwner::ContextOf(stream.executor()),
                                             static_cast<CUstream>(stream.native_handle())));
  for (const size_t size : {3, 8}) {
    constexpr std::byte kPattern[8] = {std::byte{1}};
    SLUICE_RETURN_IF_ERROR(bare->Fill(bytes.data(), bytes.kind(), {kPattern, size}, 2));
  }
  SLUICE_RETURN_IF_ERROR(stream.CopyToDevice(large, bytes));
  SLUICE_ASSIGN_OR_RETURN(const auto pinned,
                          stream.executor().Allocate<std::byte>(8, MemoryKind::kPinned));
  SLUICE_RETURN_IF_ERROR(stream.Copy(*bytes.Slice(0, 8), pinned));
  return ExpectEnds(stream, pinned, std::byte{5});
}

absl::Status BulkCopyRequest(Session& s) {
  Stream& stream = *s.stream;
  SLUICE_ASSIGN_OR_RETURN(const auto ones, Filled(s, 16, 1));
  SLUICE_ASSIGN_OR_RETURN(const auto out, Filled(s, 8, 0));
  SLUICE_ASSIGN_OR_RETURN(const auto timer, stream.executor().CreateTimer());
  auto body = [&] {
    SLUICE_RETURN_IF_ERROR(timer->Start(stream));
    SLUICE_RETURN_IF_ERROR(stream.CopyStrided(StridedView(ones, 2), StridedView(out, 1), {1, 2}));
    SLUICE_RETURN_IF_ERROR(
        stream.CopyStrided(StridedView(ones, 2, 6), StridedView(*out.Slice(2, 4), 1), {1, 2, 2}));
    SLUICE_RETURN_IF_ERROR(stream.CopyBatch(
        {{*out.Slice(1, 1), *out.Slice(6, 1)}, {*out.Slice(5, 1), *out.Slice(7, 1)}}));
    return timer->Stop(stream);
  };
  SLUICE_ASSIGN_OR_RETURN(const auto graph, Graph::Capture(stream, body));
  SLUICE_RETURN_IF_ERROR(graph->Launch(stream));
  SLUICE_RETURN_IF_ERROR(timer->Elapsed().status());
  return ExpectEnds(stream, out, 1.0F);
}

absl::Status PeerRequest(Session& s) {
  Device& far = *s.runtime->devices()[1];
  SLUICE_ASSIGN_OR_RETURN(const auto far_stream, far.CreateStream());
  SLUICE_ASSIGN_OR_RETURN(const auto here, Filled(s, 8, 3));
  SLUICE_ASSIGN_OR_RETURN(const auto there, far.Allocate<float>(8, *far_stream));
  s.other_pool = far.GetAllocator()->get();
  SLUICE_RETURN_IF_ERROR(s.stream->Copy(here, there));
  SLUICE_RETURN_IF_ERROR(s.stream->executor().EnablePeerAccess(far_stream->executor()));
  return ExpectEnds(*s.stream, there, 3.0F);
}

absl::Status KernelRequest(Session& s) {
  Stream& stream = *s.stream;
  s.fake.RegisterKernel("Axpy", conformance::Axpy);
  SLUICE_ASSIGN_OR_RETURN(const Module module, stream.executor().LoadModule(cuda::TestFatbin()));
  SLUICE_ASSIGN_OR_RETURN(const auto axpy, module.GetKernel("Axpy", conformance::Axpy));
  SLUICE_ASSIGN_OR_RETURN(const auto timer, stream.executor().CreateTimer());
  SLUICE_ASSIGN_OR_RETURN(const auto x, Filled(s, 8, 2));
  SLUICE_RETURN_IF_ERROR(timer->Start(stream));
  SLUICE_RETURN_IF_ERROR(stream.Launch(axpy, {1, 8}, 3, x, x, 8));
  SLUICE_RETURN_IF_ERROR(stream.AddCallback([](const absl::Status&) {}));
  SLUICE_RETURN_IF_ERROR(timer->Stop(stream));
  SLUICE_RETURN_IF_ERROR(timer->Elapsed().status());
  return ExpectEnds(stream, x, 8.0F);
}

absl::Status LaunchOptionsRequest(Session& s) {
  Stream& stream = *s.stream;
  s.fake.RegisterKernel("Add", conformance::AddCoefficientsToTotal);
  s.fake.RegisterGlobal("total", conformance::total);
  SLUICE_ASSIGN_OR_RETURN(const Module module, stream.executor().LoadModule(cuda::TestFatbin()));
  SLUICE_ASSIGN_OR_RETURN(const auto add, module.GetKernel<>("Add"));
  SLUICE_ASSIGN_OR_RETURN(const auto total, module.GetGlobal<int64_t>("total"));
  SLUICE_RETURN_IF_ERROR(stream.Fill(total, 0));
  SLUICE_RETURN_IF_ERROR(stream.Launch(add, LaunchConfig(16, 1).WithCluster(16).Cooperative()));
  SLUICE_RETURN_IF_ERROR(stream.Launch(add, LaunchConfig(1, 1).Dependent()));
  return ExpectEnds<int64_t>(stream, total, 12);
}

absl::Status GemmRequest(Session& s) {
  SLUICE_ASSIGN_OR_RETURN(Blas * blas, s.device->GetBlas());
  SLUICE_ASSIGN_OR_RETURN(const auto ones, Filled(s, 64, 1));
  SLUICE_ASSIGN_OR_RETURN(const auto first, Filled(s, 64, 1));
  SLUICE_ASSIGN_OR_RETURN(const auto second, Filled(s, 64, 1));
  const ConstMatrix a = RowMajor(ones, 4, 4);
  const Matrix c = RowMajor(first, 4, 4);
  // These add to their outputs, so one that ran twice would show.
  SLUICE_RETURN_IF_ERROR(
      blas->Gemm(*s.stream, a, a, c,
                 {.beta = 1, .bias = RowMajor(ones, 1, 4), .activation = Activation::kRelu}));
  SLUICE_RETURN_IF_ERROR(
      blas->GemmBatched(*s.stream, {a}, {a}, {c, RowMajor(second, 4, 4)}, {.beta = 1}));
  SLUICE_RETURN_IF_ERROR(blas->Gemm(*s.stream, a, a, c.Batched(2, 16), {.beta = 1}));
  return ExpectEnds(*s.stream, *first.Slice(0, 16), 14.0F);
}

// With a copy of one input, and partial sums. So small a product would not be realigned by itself.
absl::Status RealignedGemmRequest(Session& s) {
  SLUICE_ASSIGN_OR_RETURN(Blas * blas, s.device->GetBlas());
  cuda::CublasPlugin::From(blas->backend())->policy().forced = cuda::Strategy::kRealignedB;
  SLUICE_ASSIGN_OR_RETURN(const auto ones, s.device->Allocate<Half>(72, *s.stream));
  SLUICE_RETURN_IF_ERROR(s.stream->Fill(ones, Half(1)));
  SLUICE_ASSIGN_OR_RETURN(const auto c, Filled(s, 64, 1));
  SLUICE_RETURN_IF_ERROR(blas->Gemm(*s.stream, RowMajor(ones, 8, 9), ColumnMajor(ones, 9, 8),
                                    RowMajor(c, 8, 8), {.beta = 1}));
  return ExpectEnds(*s.stream, c, 10.0F);
}

absl::Status ClassicBlasRequest(Session& s) {
  Stream& stream = *s.stream;
  SLUICE_ASSIGN_OR_RETURN(Blas * blas, s.device->GetBlas());
  SLUICE_ASSIGN_OR_RETURN(const auto ones, Filled(s, 1, 1));
  SLUICE_ASSIGN_OR_RETURN(const auto y, Filled(s, 1, 0));
  SLUICE_ASSIGN_OR_RETURN(const auto z, Filled(s, 1, 0));
  SLUICE_ASSIGN_OR_RETURN(const auto index, s.device->Allocate<int64_t>(1, stream));
  const ConstMatrix a = RowMajor(ones, 1, 1);
  const Matrix c = RowMajor(y, 1, 1);
  SLUICE_RETURN_IF_ERROR(blas->Copy(stream, ones, y));
  SLUICE_RETURN_IF_ERROR(blas->Axpy(stream, 1, ones, y));
  SLUICE_RETURN_IF_ERROR(blas->Scal(stream, 2, y));
  SLUICE_RETURN_IF_ERROR(blas->Gemv(stream, a, ones, y, {.beta = 1}));
  SLUICE_RETURN_IF_ERROR(blas->Ger(stream, 1, ones, ones, c));
  SLUICE_RETURN_IF_ERROR(blas->Syrk(stream, a, c, Triangle::kLower, {.beta = 1}));
  SLUICE_RETURN_IF_ERROR(blas->Trsm(stream, a, Triangle::kLower, c));
  SLUICE_RETURN_IF_ERROR(blas->TrsmBatched(stream, {a}, Triangle::kLower, {c, RowMajor(z, 1, 1)}));
  SLUICE_RETURN_IF_ERROR(blas->Iamax(stream, y, index));
  SLUICE_RETURN_IF_ERROR(blas->Nrm2(stream, y, z));
  SLUICE_RETURN_IF_ERROR(blas->Asum(stream, z, y));
  SLUICE_RETURN_IF_ERROR(blas->Dot(stream, y, ones, z));
  return ExpectEnds(stream, z, 7.0F);
}

absl::Status GraphRequest(Session& s) {
  SLUICE_ASSIGN_OR_RETURN(Blas * blas, s.device->GetBlas());
  SLUICE_ASSIGN_OR_RETURN(const auto sum, Filled(s, 16, 0));
  auto body = [&]() -> absl::Status {
    SLUICE_ASSIGN_OR_RETURN(const auto ones, Filled(s, 16, 1));
    SLUICE_RETURN_IF_ERROR(s.side_stream->WaitFor(*s.stream));
    SLUICE_RETURN_IF_ERROR(s.side_stream->AddHostTask([] {}));
    SLUICE_RETURN_IF_ERROR(blas->Gemm(*s.stream, RowMajor(ones, 4, 4), RowMajor(ones, 4, 4),
                                      RowMajor(sum, 4, 4), {.beta = 1}));
    return s.stream->WaitFor(*s.side_stream);
  };
  SLUICE_ASSIGN_OR_RETURN(const auto graph, Graph::Capture(*s.stream, body));
  SLUICE_RETURN_IF_ERROR(graph->Launch(*s.side_stream));
  SLUICE_RETURN_IF_ERROR(graph->Recapture(*s.stream, body).status());
  SLUICE_RETURN_IF_ERROR(graph->Launch(*s.stream));
  return ExpectEnds(*s.stream, sum, 8.0F);
}

// The allocator behind the C interface, on the legacy stream and in another library's capture.
absl::Status ForeignStreamRequest(Session& s) {
  using internal::NativeAllocator;
  if (s.state == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(auto created, NativeAllocator::Create(s.stream->executor()));
    s.other_pool = &created->pool();
    s.state = std::move(created);
  }
  auto& allocator = *static_cast<NativeAllocator*>(s.state.get());
  auto cycle = [&](CUstream stream) -> absl::Status {
    SLUICE_ASSIGN_OR_RETURN(void* const block, allocator.Allocate(256, stream));
    return allocator.Free(block, stream);
  };
  SLUICE_RETURN_IF_ERROR(cycle(nullptr));
  SLUICE_ASSIGN_OR_RETURN(void* const block, allocator.AllocateAnnounced(256, nullptr));
  SLUICE_RETURN_IF_ERROR(allocator.FreeAnnounced(block, nullptr));
  return Graph::Capture(*s.stream,
                        [&] { return cycle(static_cast<CUstream>(s.stream->native_handle())); })
      .status();
}

}  // namespace

absl::Status Session::Start(absl::string_view options) {
  if (runtime == nullptr) {
    SLUICE_ASSIGN_OR_RETURN(runtime, RuntimeFrom(fake.platform(), options));
    device = runtime->devices()[0];
  }
  for (std::unique_ptr<Stream>* each : {&stream, &side_stream}) {
    if (*each != nullptr) continue;
    SLUICE_ASSIGN_OR_RETURN(*each, device->CreateStream());
  }
  return absl::OkStatus();
}

absl::Span<const Scenario> FaultScenarios() {
  static constexpr char kSmall[] =
      "visible_device_list: '0' experimental { virtual_devices { memory_limit_mb: 8 } }";
  static constexpr Scenario kScenarios[] = {
      {"StartUp", "", nullptr},
      {"Paged", "", DeviceMemoryRequest},
      {"Stitching", kSmall, StitchRequest, /*needs_pages=*/true},
      {"Siblings", "", SiblingRequest},
      {"Sleep", "", SleepRequest, /*needs_pages=*/true},
      {"Growth", "", GrowthRequest, /*needs_pages=*/true},
      {"Sharing", "", SharingRequest, /*needs_pages=*/true},
      {"Files", "", FileRequest},
      {"Registration", "", RegistrationRequest},
      {"Bfc", "allocator: BFC allow_growth: true", DeviceMemoryRequest},
      {"Async", "allocator: ASYNC", DeviceMemoryRequest},
      {"Passthrough", "allocator: PASSTHROUGH", DeviceMemoryRequest},
      {"Unified", "experimental { use_unified_memory: true }", DeviceMemoryRequest},
      {"Pinned", "", PinnedRequest},
      {"Budget", "", BudgetRequest},
      {"Guard", "debug { guard: true }", DeviceMemoryRequest},
      {"NanReset", "debug { nan_reset: true }", DeviceMemoryRequest},
      {"ForeignStreams", "", ForeignStreamRequest},
      {"Copies", "", CopyRequest},
      {"BulkCopies", "", BulkCopyRequest},
      {"PeerPages", "", PeerRequest},
      {"PeerPools", "allocator: ASYNC", PeerRequest},
      {"Kernels", "", KernelRequest},
      {"LaunchOptions", "", LaunchOptionsRequest},
      {"Gemm", kSmall, GemmRequest},
      {"RealignedGemm", kSmall, RealignedGemmRequest},
      {"ClassicBlas", kSmall, ClassicBlasRequest},
      {"Graphs", kSmall, GraphRequest},
  };
  return kScenarios;
}

}  // namespace sluice::test
