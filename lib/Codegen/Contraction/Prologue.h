//===- Prologue.h - Maps on the image of a contraction --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A panel is mapped in place, once it has landed in shared memory. So it is
// loaded as any other is, and a halo is mapped once for all of its taps. If the
// prologue also changes the layout or the type, the loaders compute each
// element.

#ifndef WARPFOLD_LIB_CODEGEN_CONTRACTION_PROLOGUE_H
#define WARPFOLD_LIB_CODEGEN_CONTRACTION_PROLOGUE_H

#include "Contraction/Copies.h"
#include "Schedules/Schedules.h"

namespace mlir::wf {

/// The elementwise ops between an input of a fusion and its product's image.
struct Prologue {
  /// Gives nothing unless they take one tensor of the image's type, with any
  /// others broadcast.
  static std::optional<Prologue> get(Value image);

  /// What the loader copies to shared memory in place of the image.
  Value source;
  /// The ops that each element goes through.
  SetVector<Operation *> ops;
};

/// Says whether only the factors of `product` need `tensor`.
bool isReadByFactor(Operation *product, Value tensor);

/// Returns the ops that compute `tensor` within its fusion.
SetVector<Operation *> listSourceOps(Value tensor);

/// Says whether a result of `fusion` is a check that its prologue makes.
bool isPrologueCheck(FusionOp fusion, size_t result);

/// How many elements of an image a thread computes at a time.
inline constexpr int64_t kComputedInFlight = 40;

class PrologueEmitter {
public:
  PrologueEmitter(FusionKernel &emitter, const Factor &image);

  /// Has `team` turn a step of the source at `base` into one of the image. The
  /// padding stays zero.
  void mapPanel(const Tile &tile, Index step, Index base, Team team) const;
  /// Has `team` compute a step of the image, and store it at `base`.
  void computePanel(const Tile &tile, Index step, Index base, Team team) const;

private:
  void mapBox(const FactorBox &box, Index base, Team team) const;
  void computeBox(const FactorBox &box, Index base, Team team) const;
  /// Makes the checks, on those of `points` for which `inside` holds.
  void check(Evaluator &evaluator, ArrayRef<Point> points,
             ArrayRef<Condition> inside) const;

  FusionKernel &emitter;
  const Factor &image;
  SmallVector<std::pair<Value, Buffer *>> checks;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_CONTRACTION_PROLOGUE_H
