//===- Schedules.h - Turns a scheduled fusion into kernels ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULES_H
#define WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULES_H

#include "Ops/Evaluator.h"
#include "Tuning/Machine.h"

namespace mlir::wf {

/// A fusion, and where its tensors live.
struct PlacedFusion {
  Program &program;
  const FusionAnalysis &analysis;
  SmallVector<Storage> inputs;
  SmallVector<Storage> outputs;
  /// Whether to work from the end of the tensors, which the L2 cache holds.
  bool isBackwards = false;
};

} // namespace mlir::wf

#include "ScheduleInterface.h.inc"

namespace mlir::wf {

/// Returns the fusion's schedule, or reports why an emitter cannot follow it.
FailureOr<ScheduleAttrInterface> getSchedule(const FusionAnalysis &analysis);

// The interface's methods, for each schedule. Those that take any attribute
// serve the schedules that are a `Plan`.

StringRef findFault(const FusionAnalysis &analysis, Attribute schedule);
StringRef findFault(const FusionAnalysis &analysis, BlasAttr schedule);
StringRef findFault(const FusionAnalysis &analysis, ChainAttr schedule);
StringRef findFault(const FusionAnalysis &analysis, ContractionAttr schedule);
StringRef findFault(const FusionAnalysis &analysis, PatchAttr schedule);
StringRef findFault(const FusionAnalysis &analysis, ScatterAttr schedule);

Estimator getEstimator(const FusionAnalysis &analysis, Attribute schedule);
Estimator getEstimator(const FusionAnalysis &analysis, ChainAttr schedule);
Estimator getEstimator(const FusionAnalysis &analysis,
                       ContractionAttr schedule);
Estimator getEstimator(const FusionAnalysis &analysis, PatchAttr schedule);

LogicalResult emitSchedule(const PlacedFusion &placed, BlasAttr schedule);
LogicalResult emitSchedule(const PlacedFusion &placed, ChainAttr schedule);
LogicalResult emitSchedule(const PlacedFusion &placed,
                           ContractionAttr schedule);
LogicalResult emitSchedule(const PlacedFusion &placed, DepthwiseAttr schedule);
LogicalResult emitSchedule(const PlacedFusion &placed, LoopAttr schedule);
LogicalResult emitSchedule(const PlacedFusion &placed, PatchAttr schedule);
LogicalResult emitSchedule(const PlacedFusion &placed, ScatterAttr schedule);
LogicalResult emitSchedule(const PlacedFusion &placed, StagedAttr schedule);

/// Says why a block cannot have this many threads, or returns nothing.
inline StringRef findBlockFault(int64_t threads) {
  return threads < 1 || threads > 1024 ? "a block has 1 to 1024 threads" : "";
}

/// Returns the schedule that hands a fusion's matmul to cuBLAS, or null if it
/// has none that cuBLAS can take.
BlasAttr planBlas(const FusionAnalysis &analysis, int64_t maxScratchBytes);

/// Returns the ways to compute a fusion that stores at computed places, from
/// the quickest. There is at least one, which may have a fault.
SmallVector<ScatterAttr, 2> rankScatters(const FusionAnalysis &analysis);

/// Returns a few words for what a fusion computes, as in `conv_add_relu`.
std::string nameFusion(FusionOp fusion);

/// A kernel that reads the inputs of a fusion.
class FusionKernel {
public:
  FusionKernel(const PlacedFusion &placed, int64_t threads);

  /// Makes the results of the fusion arguments of the kernel.
  SmallVector<Buffer *> addOutputs();

  /// Does so for one result, seen as any type with as many elements.
  Buffer &addOutput(size_t number, Type type);

  /// Computes a tile of `tensors`, and stores what lies inside the `targets`.
  void computeTile(ValueRange tensors, ArrayRef<Buffer *> targets,
                   ArrayRef<Index> corner, ArrayRef<int64_t> tile);

  /// Stores those of `values` whose points lie inside `target`.
  void storeInside(Buffer &target, ArrayRef<Point> points,
                   ArrayRef<Value> values);
  /// Gives each thread of the grid the corner of one tile of `target`.
  void forEachTile(const Buffer &target, ArrayRef<int64_t> tile,
                   function_ref<void(Point)> body);
  /// Has each thread of the grid compute one vector of the results.
  void computeByVectors();
  /// Gives each thread of the grid one vector of the row-major `targets`, and
  /// stores there what `compute` makes of its points. With `elements`, only
  /// that many are filled.
  void fillByVectors(ArrayRef<Buffer *> targets,
                     function_ref<Values(size_t, ArrayRef<Point>)> compute,
                     std::optional<Index> elements = std::nullopt);

  /// Names the kernel for its ops and its `part` in them. Reports the traffic
  /// of reading the inputs and writing `written`, which is by default the
  /// results.
  void launch();
  void launch(StringRef part, TypeRange written);
  void launch(StringRef part, TypeRange read, TypeRange written);

  FusionOp fusion;
  KernelBuilder kernel;
  Evaluator evaluator;
  SmallVector<Buffer *> inputs;

private:
  const PlacedFusion &placed;
};

/// Returns the most elements that one access can move in all of `buffers`.
int64_t getCommonVectorWidth(ArrayRef<Buffer *> buffers);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULES_H
