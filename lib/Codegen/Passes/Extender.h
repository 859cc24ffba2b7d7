//===- Extender.h - The steps of wf-extend-products -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_PASSES_EXTENDER_H
#define WARPFOLD_LIB_CODEGEN_PASSES_EXTENDER_H

#include "Passes/Joint.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::wf {

/// Each step replaces only the fusion that it is given, and earlier ones.
class Extender {
public:
  Extender(func::FuncOp graph, bool always) : graph(graph), always(always) {}

  /// These give the work of `fusion` to the product before it: its reductions
  /// over pixels, or all of it if it is a pool, or maps and any norm of rows.
  void takeReductions(FusionOp fusion);
  void takePool(FusionOp fusion);
  void takeMaps(FusionOp fusion);

  /// These give a product, or a chain, the fusion before it.
  void takePrologue(FusionOp product);
  void takeHead(FusionOp chain);
  void takeProjection(FusionOp chain);

private:
  /// Returns the microseconds in which `tensor` is read or written.
  double estimatePass(Value tensor);
  /// Says why `extended` should not replace `product`, if that `saved` so much.
  StringRef judge(FusionOp product, FusionOp extended, double saved);
  /// Replaces `product` by `extended`, unless there is an `obstacle` or it
  /// loses more time than is `saved`. Then it notes why `what` stays apart.
  bool choose(FusionOp product, FusionOp extended, double saved,
              StringRef obstacle, StringRef what);
  /// The same for a `joint` of the product and another fusion.
  void choose(FusionOp product, Joint &joint, double saved, StringRef obstacle,
              StringRef what);
  /// Returns the microseconds of a kernel that reads and writes `tensor`.
  double estimateKernel(Value tensor);

  func::FuncOp graph;
  bool always;
  FusionTimes times;
};

/// Says whether `fusion`, which may be null, is a product that could be
/// extended.
bool isProductFusion(FusionOp fusion);

/// Says whether `fusion`, which may be null, has only maps and at most the
/// moments of its last axis.
bool mapsRows(FusionOp fusion);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_PASSES_EXTENDER_H
