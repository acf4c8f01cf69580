#include "stream_executor/cuda/blas/gemm_runner.h"

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cublas_v2.h"
#include "stream_executor/blas_backend.h"
#include "stream_executor/blas_options.h"
#include "stream_executor/cuda/activation.h"
#include "stream_executor/cuda/blas/bound_handle.h"
#include "stream_executor/cuda/blas/classic_routines.h"
#include "stream_executor/cuda/blas/matmul_plan.h"
#include "stream_executor/cuda/blas/routing/cost.h"
#include "stream_executor/cuda/blas/routing/geometry.h"
#include "stream_executor/cuda/blas/routing/realigning.h"
#include "stream_executor/cuda/blas/routing/route.h"
#include "stream_executor/cuda/blas/routing/splitting.h"
#include "stream_executor/cuda/blas/routing/staging.h"
#include "stream_executor/cuda/blas/stream_kit.h"
#include "stream_executor/data_type.h"
#include "stream_executor/library/scratch.h"
#include "stream_executor/status_macros.h"

namespace sluice::cuda {
namespace {

// For larger complex products cuBLASLt's first choice is up to a quarter slower than cuBLAS's, and
// its shorter host time no longer shows.
constexpr int64_t kMostComplexTermsForLt = 1 << 25;

bool IsLargeAndComplex(const GemmCall& call) {
  // c is in memory, so its size cannot overflow.
  return IsComplex(call.c.type) &&
         call.k > kMostComplexTermsForLt / (call.batch_count * call.m * call.n);
}

bool HasCrosswiseBias(const GemmCall& call) { return call.bias != nullptr && !call.bias_is_column; }

// cuBLASLt fuses no epilogue for these. The output is as wide as the sums, so a second pass over
// it gives the same result.
bool NeedsSecondPass(const StreamKit& kit, const GemmCall& call) {
  if (!HasEpilogue(call) || SizeOf(call.c.type) == 2) return false;
  return call.c.type != DataType::kF32 || kit.cublas.is_pedantic || HasCrosswiseBias(call) ||
         (call.bias != nullptr && IsFloat8(call.a.type));
}

bool HasNarrowBias(const GemmCall& call) {
  return call.bias != nullptr && call.bias_type != call.c.type;
}

// The workspace that the call's plan needs. Most need none, so a graph is spared a whole one.
absl::StatusOr<uint64_t> WorkspaceBytesFor(const StreamKit& kit, const GemmCall& call) {
  uint64_t bytes = 0;
  SLUICE_RETURN_IF_ERROR(
      kit.Call({.captured_workspace_bytes = 0}, [&](const BoundHandle::Session& session) {
        const absl::StatusOr<MatmulPlan*> plan = kit.state.plans.Find(kit.cublas, session, call);
        if (plan.ok() && *plan != nullptr) bytes = (*plan)->workspace_bytes();
        return plan.status();
      }));
  return bytes;
}

// One call to cuBLASLt, or else to cuBLAS.
absl::Status Multiply(const StreamKit& kit, const GemmCall& call) {
  if (IsLargeAndComplex(call)) return RunClassic(kit, call);
  bool has_plan = false;
  // An epilogue may be a kernel of its own, which can fail after c has been scaled.
  BoundHandle::Needs needs{.is_repeatable = call.scaling.beta == 0.0 || !HasEpilogue(call)};
  if (kit.stream.is_capturing()) {
    SLUICE_ASSIGN_OR_RETURN(needs.captured_workspace_bytes, WorkspaceBytesFor(kit, call));
  }
  absl::Status status = kit.Call(needs, [&](const BoundHandle::Session& session) -> absl::Status {
    SLUICE_ASSIGN_OR_RETURN(MatmulPlan* const plan,
                            kit.state.plans.Find(kit.cublas, session, call));
    has_plan = plan != nullptr;
    if (!has_plan) return absl::OkStatus();
    return plan->Run(session, call, static_cast<cudaStream_t>(kit.stream.native_handle()));
  });
  return has_plan || !status.ok() ? status : RunClassic(kit, call);
}

class GemmRunner {
 public:
  GemmRunner(const StreamKit& kit, const RoutingPolicy& policy) : kit_(kit), policy_(policy) {}

  absl::Status Run(const GemmCall& call) {
    if (!IsEvenlySpaced(call)) return RunList(call);
    if (call.k == 0) {
      if (IsComplex(call.c.type)) return Wrote(RunClassic(kit_, call));
      SLUICE_RETURN_IF_ERROR(kit_.LoadKernels());
      return Wrote(kit_.kernels.Finish(kit_.stream, call, call.scaling.beta.real()));
    }
    if (NeedsSecondPass(kit_, call)) return RunInTwoPasses(call);
    return HasNarrowBias(call) ? RunWithWidenedBias(call) : RunFused(call);
  }

  bool has_written() const { return has_written_; }

 private:
  absl::Status RunInTwoPasses(const GemmCall& call) {
    GemmCall product = call;
    product.bias = nullptr;
    product.activation = Activation::kNone;
    SLUICE_RETURN_IF_ERROR(kit_.LoadKernels());
    SLUICE_RETURN_IF_ERROR(RunFused(product));
    return kit_.kernels.Finish(kit_.stream, call, /*keep=*/1);
  }

  // cuBLASLt fuses only a bias of c's type. Widening the bias costs less than a pass over c.
  absl::Status RunWithWidenedBias(const GemmCall& call) {
    const uint64_t bytes = call.m * SizeOf(call.c.type);
    const std::optional<library::WorkArea> wide =
        bytes <= policy_.scratch_limit_bytes ? kit_.TryScratch(bytes) : std::nullopt;
    if (!wide.has_value()) return RunInTwoPasses(call);
    const GemmCall widening{.m = call.m,
                            .c = {wide->data(), call.c.type, Transpose::kNone, call.m},
                            .bias = call.bias,
                            .bias_type = call.bias_type};
    SLUICE_RETURN_IF_ERROR(kit_.kernels.Finish(kit_.stream, widening, /*keep=*/0));
    GemmCall fused = call;
    fused.bias = wide->data();
    fused.bias_type = call.c.type;
    RoutingPolicy with_the_rest = policy_;
    with_the_rest.scratch_limit_bytes -= bytes;
    GemmRunner runner(kit_, with_the_rest);
    absl::Status status = runner.RunFused(fused);
    has_written_ |= runner.has_written();
    return status;
  }

  // One batched call, unless the matrices are large enough to be worth repairing one by one.
  absl::Status RunList(const GemmCall& call) {
    const OutputBox one{1, call.m, call.n};
    if (call.k > 0) {
      GemmCall all = Part(call, {}, one);
      const Route single = ChooseRoute(all, policy_);
      all.batch_count = call.batch_count;
      if (single.strategy == Strategy::kDirect ||
          single.microseconds * static_cast<double>(call.batch_count) * policy_.least_gain >
              CostOf(all).total()) {
        absl::Status status = RunClassic(kit_, call);
        if (!absl::IsUnimplemented(status)) return status;
      }
    }
    return ForEachPiece(call, one, [&](const GemmCall& part) { return Run(part); });
  }

  absl::Status RunFused(const GemmCall& call) {
    if (HasCrosswiseBias(call)) return RunFlippedOrInTwoPasses(call);
    if (IsFloat8(call.a.type) && !IsFast(call)) return RunStagedOrFail(call);
    return RunRouted(call, policy_);
  }

  // If the best route's kernel or scratch cannot be had, takes the best that does without.
  absl::Status RunRouted(const GemmCall& call, RoutingPolicy policy) {
    const Route route = ChooseRoute(call, policy);
    if (route.strategy == Strategy::kDirect) return RunDirect(call);
    if (route.strategy == Strategy::kSplit) {
      for (const GemmCall& part : Split(call)) SLUICE_RETURN_IF_ERROR(RunDirect(part));
      return absl::OkStatus();
    }
    if (IsRealigned(route.strategy) &&
        (route.piece.rows < call.m || route.piece.columns < call.n)) {
      return ForEachPiece(call, route.piece,
                          [&](const GemmCall& piece) { return RunRouted(piece, policy); });
    }
    std::optional<library::WorkArea> scratch = kit_.TryScratch(route.scratch_bytes);
    if (scratch.has_value()) {
      if (!IsRealigned(route.strategy)) return RunStaged(call, route, *scratch);
      if (kit_.kernels.can_realign()) return RunRealigned(call, route, *scratch);
    }
    if (IsRealigned(route.strategy) && (scratch.has_value() || route.scratch_bytes == 0)) {
      policy.clusters = 0;
    } else {
      policy.scratch_limit_bytes = 0;
    }
    policy.forced.reset();
    scratch.reset();
    return RunRouted(call, policy);
  }

  absl::Status RunRealigned(const GemmCall& call, const Route& route,
                            const library::WorkArea& scratch) {
    Realigning plan = Realign(call, route.strategy == Strategy::kRealignedA,
                              reinterpret_cast<uintptr_t>(scratch.data()));
    plan.schedule = route.schedule;
    return Wrote(kit_.kernels.Realign(kit_.stream, call, plan, scratch.data()));
  }

  // cuBLASLt's bias is a column.
  absl::Status RunFlippedOrInTwoPasses(const GemmCall& call) {
    // In pieces, flipping would be the slower way.
    const Route route =
        ChooseRoute(call, {.scratch_limit_bytes = UINT64_MAX, .forced = Strategy::kFlipped});
    if (route.strategy == Strategy::kFlipped &&
        route.scratch_bytes <= policy_.scratch_limit_bytes) {
      if (const std::optional<library::WorkArea> scratch = kit_.TryScratch(route.scratch_bytes)) {
        return RunStaged(call, route, *scratch);
      }
    }
    return RunInTwoPasses(call);
  }

  absl::Status RunDirect(const GemmCall& call) {
    absl::Status status = Wrote(Multiply(kit_, call));
    return absl::IsUnimplemented(status) && !IsFast(call) ? RunStagedOrFail(call) : status;
  }

  absl::Status RunStagedOrFail(const GemmCall& call) {
    const std::optional<Route> route = ChooseStaging(call, policy_);
    if (!route.has_value()) {
      return absl::UnimplementedError(
          "cuBLAS has no kernel for these operands, and they are too large to repack");
    }
    SLUICE_RETURN_IF_ERROR(kit_.LoadKernels());
    SLUICE_ASSIGN_OR_RETURN(const auto scratch, kit_.TakeScratch(route->scratch_bytes));
    return RunStaged(call, *route, scratch);
  }

  absl::Status RunStaged(const GemmCall& call, const Route& route,
                         const library::WorkArea& scratch) {
    return ForEachPiece(call, route.piece, [&](const GemmCall& piece) -> absl::Status {
      const Staging staging = Stage(piece, route.strategy == Strategy::kFlipped,
                                    reinterpret_cast<uintptr_t>(scratch.data()));
      SLUICE_RETURN_IF_ERROR(kit_.kernels.Run(kit_.stream, staging.before));
      SLUICE_RETURN_IF_ERROR(Wrote(Multiply(kit_, staging.product)));
      if (!staging.after.has_value()) return absl::OkStatus();
      return kit_.kernels.Run(kit_.stream, {&*staging.after, 1});
    });
  }

  absl::Status Wrote(absl::Status step) {
    has_written_ |= step.ok();
    return step;
  }

  const StreamKit& kit_;
  const RoutingPolicy& policy_;
  bool has_written_ = false;
};

}  // namespace

absl::Status RunGemm(const StreamKit& kit, const RoutingPolicy& policy, const GemmCall& call) {
  // Most calls need no routing.
  if (call.k > 0 && IsEvenlySpaced(call) && IsFast(call) && !NeedsSecondPass(kit, call) &&
      !HasNarrowBias(call) && !policy.forced.has_value()) {
    return Multiply(kit, call);
  }
  // Inside this scope, those of the route's steps cost nothing.
  const ScopedActivation scope(kit.stream.executor());
  SLUICE_RETURN_IF_ERROR(scope.status());
  GemmRunner runner(kit, policy);
  const absl::Status status = runner.Run(call);
  return runner.has_written() ? SayPartlyWritten(status) : status;
}

}  // namespace sluice::cuda
