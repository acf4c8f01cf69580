#include "stream_executor/cuda/copy/benchmark/tuning.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "stream_executor/cuda/copy/benchmark/rig.h"
#include "stream_executor/cuda/copy/copy_worker.h"
#include "stream_executor/cuda/copy/pageable_copier.h"
#include "stream_executor/cuda/copy/staging_options.h"

namespace sluice::cuda {
namespace {

constexpr uint64_t kMaxPinnedBytes = 128 << 20;
constexpr Direction kDirections[] = {Direction::kToDevice, Direction::kToHost};

// Stages every copy, from the first.
StagingOptions Eager(StagingOptions options) {
  options.min_staged_bytes = 0;
  options.traffic_per_pinned_byte = 0;
  return options;
}

// Finds the workers and chunks that suit large copies, in both directions at once.
class LargeSweep {
 public:
  explicit LargeSweep(Rig& rig) : rig_(rig) {}

  StagingOptions Run() {
    absl::PrintF("Copies of %s, in GB/s. The driver: %.1f to the device, %.1f to the host.\n",
                 SizeName(kBytes), DriverSpeed(Direction::kToDevice),
                 DriverSpeed(Direction::kToHost));
    absl::PrintF("workers chunks  chunk %14s %14s\n", "to the device", "to the host");
    for (const uint64_t chunk_bytes : {2 << 20, 1 << 20, 512 << 10, 4 << 20}) {
      for (const int workers : {12, 8, 16}) Try(workers, 2, chunk_bytes);
    }
    const StagingOptions centre = best_;
    for (const int chunks : {3, 4}) Try(centre.max_workers, chunks, centre.chunk_bytes);
    for (const int workers : {14, 10, 6, 4})
      Try(workers, centre.chunks_per_worker, centre.chunk_bytes);
    absl::PrintF("Best for a round trip: max_workers %d, chunks_per_worker %d, chunk_bytes %s\n",
                 best_.max_workers, best_.chunks_per_worker, SizeName(best_.chunk_bytes));
    return best_;
  }

 private:
  // The buffer's halves take turns, so that neither stays in the cache.
  static constexpr uint64_t kBytes = Rig::kBytes / 2;

  Rig::Job NextJob(Direction direction) { return {direction, jobs_++ % 2 * kBytes, kBytes}; }

  double DriverSpeed(Direction direction) {
    return kBytes / 1e9 /
           std::min(rig_.ByDriver(NextJob(direction)).whole,
                    rig_.ByDriver(NextJob(direction)).whole);
  }

  double Speed(PageableCopier& copier, Direction direction) {
    return kBytes / 1e9 /
           std::min(rig_.ByCopier(copier, NextJob(direction)),
                    rig_.ByCopier(copier, NextJob(direction)));
  }

  void Try(int workers, int chunks_per_worker, uint64_t chunk_bytes) {
    const StagingOptions options{.max_workers = workers,
                                 .max_workers_for_memory = workers,
                                 .chunks_per_worker = chunks_per_worker,
                                 .chunk_bytes = chunk_bytes,
                                 .min_piece_bytes = chunk_bytes};
    if (options.max_pinned_bytes() > kMaxPinnedBytes) return;
    PageableCopier copier(rig_.device(), Eager(options));
    copier.workers().Return(copier.workers().Borrow(workers));
    const double up = Speed(copier, Direction::kToDevice);
    const double down = Speed(copier, Direction::kToHost);
    absl::PrintF("%7d %6d %6s %14.1f %14.1f\n", workers, chunks_per_worker, SizeName(chunk_bytes),
                 up, down);
    const double round_trip = up * down / (up + down);
    if (round_trip > best_speed_) {
      best_speed_ = round_trip;
      best_ = options;
    }
  }

  Rig& rig_;
  uint64_t jobs_ = 0;
  StagingOptions best_;
  double best_speed_ = 0;
};

// The driver's time over the copier's, on memory that each keeps in the cache if it can.
double Speedup(Rig& rig, PageableCopier& copier, Direction direction, uint64_t bytes) {
  std::vector<double> ratios(std::clamp<uint64_t>((48 << 20) / bytes, 3, 15));
  for (double& ratio : ratios) {
    const double driver = rig.ByDriver({direction, Rig::kBytes / 2, bytes}).whole;
    ratio = driver / rig.ByCopier(copier, {direction, 0, bytes});
  }
  return Median(ratios);
}

// Shows where staging starts to pay, and how finely to cut.
void SweepSmallCopies(Rig& rig, StagingOptions options) {
  constexpr uint64_t kSizes[] = {512 << 10, 1 << 20, 2 << 20, 4 << 20, 8 << 20, 16 << 20, 32 << 20};
  absl::PrintF("\nSmaller copies on those workers, as speed over the driver's.\n");
  absl::PrintF("min_piece     to");
  for (const uint64_t bytes : kSizes) absl::PrintF(" %6s", SizeName(bytes));
  absl::PrintF("\n");
  for (const uint64_t min_piece_bytes : {256 << 10, 512 << 10, 1 << 20, 2 << 20}) {
    if (min_piece_bytes > options.chunk_bytes) continue;
    options.min_piece_bytes = min_piece_bytes;
    PageableCopier copier(rig.device(), Eager(options));
    copier.workers().Return(copier.workers().Borrow(options.max_workers));
    for (const Direction direction : kDirections) {
      absl::PrintF("%9s %6s", SizeName(min_piece_bytes),
                   direction == Direction::kToDevice ? "device" : "host");
      for (const uint64_t bytes : kSizes) {
        const uint64_t staged_before = copier.staged_bytes();
        const double speedup = Speedup(rig, copier, direction, bytes);
        // A dash is a copy too small for two workers.
        const bool staged = copier.staged_bytes() > staged_before;
        absl::PrintF(" %6s", staged ? absl::StrFormat("%.2f", speedup) : "-");
      }
      absl::PrintF("\n");
    }
  }
}

}  // namespace

void Tune(Rig& rig) { SweepSmallCopies(rig, LargeSweep(rig).Run()); }

}  // namespace sluice::cuda
