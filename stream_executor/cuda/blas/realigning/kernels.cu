// c = x * y on Hopper's tensor cores, for 16-bit inputs, where x and c may have any alignment.
//
// The copy engine reads only from 16-byte boundaries. But every second, fourth or eighth line of x
// starts equally far past one, so each such phase is a tensor that it can read from a little early.
// The tensor cores take x from registers, and the loads that fill those skip the excess. So x is
// realigned on the way, with no pass over memory.
//
// A block's warps have three roles, and hand each other shared memory through barriers:
//  - one loader fills a ring of stages, each with one step of x and y;
//  - eight multipliers keep the sums, and round a finished tile into shared memory;
//  - three writers copy that tile to c, while the next is being multiplied.

// Other targets get no kernels, so the plugin does not find them there.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "stream_executor/cuda/blas/epilogue/epilogue.cuh"
#include "stream_executor/cuda/blas/realigning/arguments.h"
#include "stream_executor/cuda/blas/realigning/hopper.cuh"
#include "stream_executor/cuda/blas/realigning/tile_writer.cuh"
#include "stream_executor/dependent_launch.h"

namespace sluice::cuda::realigning {
namespace {

using hopper::Barrier;
using hopper::kWarpThreads;
using hopper::Lane;
using hopper::Warp;

constexpr int kColumns = Schedule::kTileColumns;
constexpr int kStepTerms = Schedule::kStepTerms;
constexpr int kFragmentTerms = 16;
constexpr int kStepFragments = kStepTerms / kFragmentTerms;
constexpr int kPanels = kColumns / kPanelSide;

constexpr int kMultipliers = 8;
constexpr int kLoader = kMultipliers;
constexpr int kFirstWriter = kLoader + 1;
constexpr int kWriters = kProductThreads / kWarpThreads - kFirstWriter;
// The loader and the writers give up some of their registers to the multipliers.
constexpr int kMultiplierRegisters = 208;
constexpr int kOtherRegisters = 88;

struct alignas(1024) Stage {
  uint16_t y[kPanels][kPanelSide][kPanelSide];
  // The phases follow each other.
  uint32_t x[std::max(SlabOf(true).bytes(), SlabOf(false).bytes()) / 4];
};

constexpr int kMostStages = 4;

struct Shared {
  // Where jobs write c, the finished tile takes the place of the last stage.
  union {
    Stage stages[kMostStages];
    struct {
      Stage other_stages[kMostStages - 1];
      uint16_t elements[kBlockRows * kRowMajorPitch];
    } tile;
  };
  uint8_t row_of_slot[kBlockRows];
  Barrier stage_filled[kMostStages];
  Barrier stage_emptied[kMostStages];
  Barrier tile_filled;
  Barrier tile_emptied;
};
static_assert(sizeof(Shared) <= kProductSharedBytes);

// A position in the ring of stages.
struct Cursor {
  __device__ explicit Cursor(const Schedule& schedule)
      : stages(schedule.writing_jobs > 0 ? kMostStages - 1 : kMostStages) {}

  __device__ void Advance() {
    if (++stage < stages) return;
    stage = 0;
    ++round;
  }

  const int stages;
  int stage = 0;
  int round = 0;
};

__device__ int BlockInCluster() { return blockIdx.x % kClusterBlocks; }
__device__ int FirstJob() { return blockIdx.x / kClusterBlocks; }
__device__ int Clusters() { return gridDim.x / kClusterBlocks; }

// A slot is a row as the tensor cores count them. A block's rows are dealt out to the slots so that
// each of a warp's loads of x touches every bank of shared memory once.
__device__ int RowOf(const Product& product, int slot) {
  const int phases = product.phases.count;
  // The slots follow the slab's lines, so that a warp's are all of one phase.
  if (product.is_x_along_k) return slot * phases % kBlockRows + slot * phases / kBlockRows;
  // A thread's two rows are neighbours. The four lines that a warp reads at once differ in two bits
  // of the bank's number. So those bits tell a group's warps apart, and the rest a warp's threads.
  const int run = kUnit / phases;
  const int thread = slot % 8;
  const int pair = thread % run + slot / 16 % 4 * run + thread / run * run * 4;
  return slot / 64 * 64 + pair * 2 + slot / 8 % 2;
}

__device__ void RunLoader(const Product& product, Shared& shared) {
  const Schedule& schedule = product.output.schedule;
  const int phases = product.phases.count;
  const int x_bytes = product.is_x_along_k ? SlabOf(true).bytes() : SlabOf(false).bytes();
  const int phase_words = x_bytes / 4 / phases;
  const int phase_bits = __ffs(phases) - 1;
  Cursor cursor(schedule);
  for (int index = FirstJob(); index < schedule.jobs(); index += Clusters()) {
    const Schedule::Job job = schedule.JobAt(index);
    const Schedule::Corner corner = schedule.CornerOf(job.tile);
    const int row = corner.row + BlockInCluster() * kBlockRows;
    // What lies outside the output only reaches sums that nobody reads, so it is not loaded.
    const int panels = min((product.output.columns - corner.column - 1) / kPanelSide + 1, kPanels);
    const int boxes = row < product.output.rows ? phases : 0;
    const int bytes = panels * sizeof(Stage::y[0]) + boxes * phase_words * 4;
    for (int step = job.first_step; step < job.end_step; ++step, cursor.Advance()) {
      const int term = step * kStepTerms;
      Stage& stage = shared.stages[cursor.stage];
      Barrier& filled = shared.stage_filled[cursor.stage];
      shared.stage_emptied[cursor.stage].Await(cursor.round - 1);
      filled.ArriveExpecting(bytes);
      for (int panel = BlockInCluster(); panel < panels; panel += kClusterBlocks) {
        const int column = corner.column + panel * kPanelSide;
        hopper::BroadcastBox<kClusterBlocks>(product.y, product.is_y_along_k ? term : column,
                                             product.is_y_along_k ? column : term, stage.y[panel],
                                             filled);
      }
      for (int phase = 0; phase < boxes; ++phase) {
        hopper::LoadBox(product.x[phase], product.is_x_along_k ? term : row,
                        (product.is_x_along_k ? row : term) >> phase_bits,
                        stage.x + phase * phase_words, filled);
      }
    }
  }
}

// Reads kCount pairs of elements. The first starts at `element`, and the others `stride` words on.
template <int kCount>
__device__ void ReadPairs(const uint32_t* words, int element, int stride,
                          uint32_t (&pairs)[kCount]) {
  words += element >> 1;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pairs[i] = words[i * stride];
  if ((element & 1) == 0) return;
#pragma unroll
  for (int i = 0; i < kCount; ++i) pairs[i] = __funnelshift_r(pairs[i], words[i * stride + 1], 16);
}

// One thread of a multiplier.
template <typename T, bool kIsXAlongK, bool kIsYAlongK>
class Multiplier {
 public:
  __device__ Multiplier(const Product& product, Shared& shared)
      : product_(product),
        shared_(shared),
        slot_(Warp() * 16 + Lane() / 4),
        cursor_(product.output.schedule) {
    constexpr Box kSlab = SlabOf(kIsXAlongK);
    const Phases& phases = product.phases;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int line = kIsXAlongK ? shared.row_of_slot[slot_ + 8 * i] : first_column() + i;
      const int place = line % phases.count * (kSlab.lines / phases.count) + line / phases.count;
      starts_[i] = place * kSlab.line_elements + phases.ShiftOf(line) +
                   (kIsXAlongK ? first_column() : shared.row_of_slot[slot_]);
    }
    stride_ = kIsXAlongK ? kUnit / 2 : kUnit / phases.count * (kSlab.line_elements / 2);
  }

  __device__ void Run() {
    const Schedule& schedule = product_.output.schedule;
    for (int index = FirstJob(), round = 0; index < schedule.jobs(); index += Clusters(), ++round) {
      const Schedule::Job job = schedule.JobAt(index);
      Sum(job.end_step - job.first_step);
      if (index < schedule.writing_jobs) {
        HandToWriters(round);
      } else {
        StorePartialSums(index - schedule.writing_jobs);
      }
    }
  }

 private:
  using Fragments = hopper::Fragment[kStepFragments];

  __device__ static int first_column() { return Lane() % 4 * 2; }

  // One set of fragments is read while the tensor cores use the other.
  __device__ void Sum(int steps) {
    Fragments even;
    Fragments odd;
    Step(even, /*is_first=*/true);
    for (int step = 1; step < steps; step += 2) {
      Step(odd, /*is_first=*/false);
      if (step + 1 == steps) break;
      Step(even, /*is_first=*/false);
    }
    hopper::AwaitBatches<0>();
    hopper::Pin(sums_);
    ReleaseLastStage();
  }

  __device__ void Step(Fragments& x, bool is_first) {
    const Stage& stage = shared_.stages[cursor_.stage];
    shared_.stage_filled[cursor_.stage].Await(cursor_.round);
    Read(stage, x);
    const hopper::Panels y(stage.y, sizeof(stage.y[0]));
    constexpr int kTermBytes = kIsYAlongK ? kElementBytes : sizeof(stage.y[0][0]);
    hopper::BeginBatch();
#pragma unroll
    for (int i = 0; i < kStepFragments; ++i) {
      hopper::Multiply<T, kIsYAlongK>(x[i], y.DescriptorAt(i * kFragmentTerms * kTermBytes),
                                      /*adds=*/i > 0 || !is_first, sums_);
    }
    hopper::EndBatch();
    if (!is_first) {
      hopper::AwaitBatches<1>();
      ReleaseLastStage();
    }
    last_stage_ = cursor_.stage;
    cursor_.Advance();
  }

  __device__ void Read(const Stage& stage, Fragments& x) const {
    uint32_t first[2 * kStepFragments];
    uint32_t second[2 * kStepFragments];
    ReadPairs(stage.x, starts_[0], stride_, first);
    ReadPairs(stage.x, starts_[1], stride_, second);
#pragma unroll
    for (int i = 0; i < 2 * kStepFragments; ++i) {
      // Pairs that run across k are transposed, two by two.
      x[i / 2][i % 2 * 2] = kIsXAlongK ? first[i] : __byte_perm(first[i], second[i], 0x5410);
      x[i / 2][i % 2 * 2 + 1] = kIsXAlongK ? second[i] : __byte_perm(first[i], second[i], 0x7632);
    }
#pragma unroll
    for (hopper::Fragment& fragment : x) hopper::Pin(fragment);
  }

  // Each block's loader writes y to the whole cluster, so all of them need to know.
  __device__ void ReleaseLastStage() {
    if (Lane() < kClusterBlocks) shared_.stage_emptied[last_stage_].ArriveIn(Lane());
  }

  __device__ void HandToWriters(int round) {
    using Pair = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;
    const Output& output = product_.output;
    shared_.tile_emptied.Await(round - 1);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int slot = slot_ + 8 * half;
      Pair* const row = reinterpret_cast<Pair*>(
          shared_.tile.elements + first_column() +
          (output.is_row_major ? slot * kRowMajorPitch
                               : shared_.row_of_slot[slot] * kColumnMajorPitch));
#pragma unroll
      for (int i = 0; i < kColumns / 8; ++i) {
        const float2 pair{output.alpha * sums_[4 * i + 2 * half],
                          output.alpha * sums_[4 * i + 2 * half + 1]};
        if constexpr (std::is_same_v<T, __half>) {
          row[4 * i] = __float22half2_rn(pair);
        } else {
          row[4 * i] = __float22bfloat162_rn(pair);
        }
      }
    }
    shared_.tile_filled.Arrive();
  }

  // Of each 16 columns of a row, a thread's four are stored together, which halves the stores.
  __device__ void StorePartialSums(int64_t index) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int64_t row = index * Schedule::kTileRows + BlockInCluster() * kBlockRows +
                          shared_.row_of_slot[slot_ + 8 * half];
      auto* const fours =
          reinterpret_cast<float4*>(product_.output.partial_sums + row * kColumns) + Lane() % 4;
#pragma unroll
      for (int i = 0; i < kColumns / 16; ++i) {
        const int first = 8 * i + 2 * half;
        fours[4 * i] = {sums_[first], sums_[first + 1], sums_[first + 4], sums_[first + 5]};
      }
    }
  }

  const Product& product_;
  Shared& shared_;
  // The first of the thread's two slots.
  const int slot_;
  // The element of a slab at which each of the thread's two runs of pairs starts, and the words
  // from one pair to that of eight terms later.
  int starts_[2];
  int stride_;
  Cursor cursor_;
  int last_stage_ = 0;
  hopper::Sums sums_;
};

template <typename T>
__device__ void WriteTile(const Product& product, Shared& shared, int index, int warp, int warps) {
  const Schedule::Corner corner = product.output.schedule.CornerOf(index);
  const TileWriter<T> writer(product.output, shared.row_of_slot,
                             reinterpret_cast<T*>(shared.tile.elements),
                             corner.row + BlockInCluster() * kBlockRows, corner.column);
  shared.tile_filled.Await(index / Clusters());
  writer.Write(warp, warps);
}

// The index of this cluster's last job. If that writes a tile, the multipliers have nothing else to
// do, and so help.
__device__ int LastJob(const Schedule& schedule) {
  return FirstJob() + (schedule.jobs() - 1 - FirstJob()) / Clusters() * Clusters();
}

template <typename T>
__device__ void RunMultiplier(const Product& product, Shared& shared) {
  if (product.is_x_along_k) {
    product.is_y_along_k ? Multiplier<T, true, true>(product, shared).Run()
                         : Multiplier<T, true, false>(product, shared).Run();
  } else {
    product.is_y_along_k ? Multiplier<T, false, true>(product, shared).Run()
                         : Multiplier<T, false, false>(product, shared).Run();
  }
  const Schedule& schedule = product.output.schedule;
  if (const int last = LastJob(schedule); last < schedule.writing_jobs) {
    WriteTile<T>(product, shared, last, kWriters + Warp(), kWriters + kMultipliers);
  }
}

template <typename T>
__device__ void RunWriter(const Product& product, Shared& shared) {
  const Schedule& schedule = product.output.schedule;
  const int last = LastJob(schedule);
  for (int index = FirstJob(); index < schedule.writing_jobs; index += Clusters()) {
    WriteTile<T>(product, shared, index, Warp() - kFirstWriter,
                 index == last ? kWriters + kMultipliers : kWriters);
    shared.tile_emptied.Arrive();
  }
}

}  // namespace

// clang-format off
extern "C" __global__ __cluster_dims__(kClusterBlocks, 1, 1) __launch_bounds__(kProductThreads, 1)
void SluiceRealigningProduct(const __grid_constant__ Product product) {
  // clang-format on
  extern __shared__ Shared all_shared[];
  Shared& shared = all_shared[0];
  if (threadIdx.x == 0) {
    for (Barrier& barrier : shared.stage_filled) barrier.Init(1);
    for (Barrier& barrier : shared.stage_emptied) barrier.Init(kClusterBlocks * kMultipliers);
    shared.tile_filled.Init(kMultipliers * kWarpThreads);
    shared.tile_emptied.Init(kWriters * kWarpThreads);
  }
  if (threadIdx.x < kBlockRows) shared.row_of_slot[threadIdx.x] = RowOf(product, threadIdx.x);
  if (threadIdx.x < product.phases.count) hopper::Prefetch(product.x[threadIdx.x]);
  if (threadIdx.x == kUnit) hopper::Prefetch(product.y);
  hopper::SyncCluster();
  WaitForPredecessor();
  LetDependentsStart();

  const int warp = Warp();
  const bool is_half = product.type == DataType::kF16;
  if (warp < kMultipliers) {
    hopper::GrowRegisters<kMultiplierRegisters>();
    is_half ? RunMultiplier<__half>(product, shared)
            : RunMultiplier<__nv_bfloat16>(product, shared);
  } else {
    hopper::ShrinkRegisters<kOtherRegisters>();
    if (warp >= kFirstWriter) {
      is_half ? RunWriter<__half>(product, shared) : RunWriter<__nv_bfloat16>(product, shared);
    } else if (Lane() == 0) {
      RunLoader(product, shared);
    }
  }
  // A block's shared memory must last while the other can still arrive at its barriers.
  __syncwarp();
  hopper::SyncCluster();
}

// Finishes the tiles that no job wrote. A patch goes through shared memory, so that c can be
// written along its lines in either layout.
extern "C" __global__ __launch_bounds__(kPatchThreads) void SluiceAddPartialSums(
    const __grid_constant__ Output output) {
  constexpr int kPatchesPerRow = kColumns / kPatchSide;
  __shared__ float patch[kPatchSide][kPatchSide + 1];
  const Schedule& schedule = output.schedule;
  const int tile = schedule.writing_jobs + blockIdx.x / kPatchesPerTile;
  const int top = blockIdx.x % kPatchesPerTile / kPatchesPerRow * kPatchSide;
  const int left = blockIdx.x % kPatchesPerRow * kPatchSide;
  const Schedule::Corner corner = schedule.CornerOf(tile);
  WaitForPredecessor();
  LetDependentsStart();
  if (corner.row + top >= output.rows || corner.column + left >= output.columns) return;

  const int y = threadIdx.x / (kPatchSide / 4);
  const int x = threadIdx.x % (kPatchSide / 4) * 4;
  float4 sum{};
  schedule.ForEachJobOf(tile, [&](int64_t job) {
    const int64_t row = (job - schedule.writing_jobs) * Schedule::kTileRows + top + y;
    const float4 part =
        *reinterpret_cast<const float4*>(output.partial_sums + row * kColumns + left + x);
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
  });
  // This undoes the order of StorePartialSums.
  float* const pairs = &patch[y][x / 16 * 16 + x % 16 / 2];
  pairs[0] = sum.x;
  pairs[1] = sum.y;
  pairs[8] = sum.z;
  pairs[9] = sum.w;
  __syncthreads();

  for (int line = Warp(); line < kPatchSide; line += kPatchThreads / kWarpThreads) {
    const int i = output.is_row_major ? line : Lane();
    const int j = output.is_row_major ? Lane() : line;
    const int row = corner.row + top + i;
    const int column = corner.column + left + j;
    if (row >= output.rows || column >= output.columns) continue;
    const int64_t index = output.is_row_major ? row * output.leading_dimension + column
                                              : column * output.leading_dimension + row;
    FinishFloat(output.epilogue, output.alpha * patch[i][j], output.c, index, row, column);
  }
}

}  // namespace sluice::cuda::realigning

#endif  // __CUDA_ARCH_FEAT_SM90_ALL
