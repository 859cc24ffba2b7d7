//===- Schedules.h - Turns a scheduled fusion into kernels ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULES_H
#define WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULES_H

#include "Ops/Evaluator.h"

namespace mlir::wf {

/// A fusion, and where its tensors live.
struct PlacedFusion {
  Program &program;
  const FusionAnalysis &analysis;
  SmallVector<Storage> inputs;
  SmallVector<Storage> outputs;
  /// As large as `getScratchType` asks.
  Storage scratch;
  /// Whether to work from the end of the tensors, which the L2 cache holds.
  bool isBackwards = false;
};

void emitSchedule(const PlacedFusion &placed, BlasAttr schedule);
void emitSchedule(const PlacedFusion &placed, LoopAttr schedule);
void emitSchedule(const PlacedFusion &placed, ScatterAttr schedule);
void emitSchedule(const PlacedFusion &placed, StagedAttr schedule);

/// Returns the type of one chunk of the operand that a cuBLAS fusion computes,
/// or null if it computes none.
RankedTensorType getScratchType(const FusionAnalysis &analysis,
                                BlasAttr schedule);

/// Returns the schedule that hands a fusion's matmul to cuBLAS, or null if it
/// has none that cuBLAS can take.
BlasAttr planBlas(const FusionAnalysis &analysis, int64_t maxScratchBytes);

/// Checks that cuBLAS can follow the strides of a fusion's matrices, in a
/// bounded number of chunks.
LogicalResult verifyCalls(const PlacedFusion &placed, BlasAttr schedule);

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

  /// The same for the results of a fusion with a `wf.depthwise`, in a loop that
  /// finishes one `step` of the tile a turn.
  void marchTile(ArrayRef<Buffer *> targets, ArrayRef<Index> corner,
                 ArrayRef<int64_t> tile, ArrayRef<int64_t> step);

  /// Gives each thread of the grid one vector of the row-major `targets`, and
  /// stores there what `compute` makes of its points. With `elements`, only
  /// that many are filled.
  void fillByVectors(ArrayRef<Buffer *> targets,
                     function_ref<Values(size_t, ArrayRef<Point>)> compute,
                     std::optional<Index> elements = std::nullopt);

  /// Reports the traffic of reading the inputs and writing `written`, which is
  /// by default the results.
  void launch(StringRef schedule);
  void launch(StringRef schedule, TypeRange written);
  void launch(StringRef schedule, TypeRange read, TypeRange written);

  FusionOp fusion;
  KernelBuilder kernel;
  Evaluator evaluator;
  SmallVector<Buffer *> inputs;

private:
  void storeInside(Buffer &target, ArrayRef<Point> points,
                   ArrayRef<Value> values);
  void evaluateUnmoved(ArrayRef<Point> points, unsigned axis);

  const PlacedFusion &placed;
};

/// Returns the most elements that one access can move in all of `buffers`.
int64_t getCommonVectorWidth(ArrayRef<Buffer *> buffers);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_SCHEDULES_SCHEDULES_H
