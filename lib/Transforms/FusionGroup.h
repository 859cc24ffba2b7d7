//===- FusionGroup.h - Decides which ops share a kernel -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_FUSIONGROUP_H
#define WARPFOLD_LIB_TRANSFORMS_FUSIONGROUP_H

#include "warpfold/Dialect/Graph.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace mlir::wf {

/// The ops of one kernel, grown backwards from the one that gives its results.
class FusionGroup {
public:
  /// Without `grows`, the group takes only what costs nothing.
  FusionGroup(Operation *root, bool grows);

  bool contains(Operation *op) const { return members.contains(op); }

  /// Returns the ops, each before those that give its operands.
  auto getOps() const { return llvm::make_first_range(members); }

  /// Returns what the kernel must store.
  ArrayRef<Value> getResults() const { return results; }

  /// Says why the op that gives `tensor` was left out, if there is a reason.
  StringRef getNote(Value tensor) const {
    return notes.lookup(tensor.getDefiningOp());
  }

private:
  /// How the group reads a tensor.
  struct Demand {
    /// How many times each element is needed.
    double reuse = 1;
    /// Whether only maps and casts of its own shape lead to the root.
    bool isAligned = true;
    /// Whether any op on the way moves elements, and a reshape comes before it.
    bool isMoved = false, isScrambled = false;
    /// Whether the way has only maps and casts of one shape, with transposes or
    /// with reshapes, and which of those it has.
    bool isEpilogue = true, hasTranspose = false, hasReshape = false;
    /// Whether the way passes a window or a reduction.
    bool isGathered = false;
    /// Whether it passes the image of a depthwise op, and its filter.
    bool isImage = false, isFilter = false;
    /// A hash of each way to the root that reads other elements. The op's code
    /// appears once for each.
    SmallVector<size_t, 2> paths = {0};

    void join(const Demand &other);
  };

  void add(Operation *op, const Demand &demand, bool isOwned);
  static size_t measure(Operation *op, const Demand &demand);
  void consider(Operation *op, const Demand &demand);
  StringRef findObstacle(Operation *op, const Demand &demand) const;
  StringRef findContractionObstacle(Operation *op, const Demand &demand) const;
  bool endsAnEpilogue(Operation *op) const;
  StringRef findDepthwiseObstacle(Operation *op, const Demand &demand) const;
  bool mustBeStored(Operation *op) const;
  bool isWorthCopying(Operation *op) const;
  void addColumns(MatmulOp matmul);
  double countElements(Value tensor) const;
  double countBytes(ValueRange tensors) const;

  Operation *root;
  SmallVector<SymbolAttr> symbols;
  /// For each member, whether the original op dies with the group.
  llvm::MapVector<Operation *, bool> members;
  /// Producers that wait for their turn, the latest first.
  struct IsLater {
    bool operator()(Operation *lhs, Operation *rhs) const {
      return rhs->isBeforeInBlock(lhs);
    }
  };
  std::map<Operation *, Demand, IsLater> pending;
  SmallVector<Value> results;
  DenseMap<Operation *, StringRef> notes;
  Operation *contraction = nullptr;
  unsigned numWindows = 0, numReductions = 0;
  size_t size = 0;
  /// What one element of the members that other kernels also compute takes.
  double copiedInstructions = 0;
};

/// Says whether `op` only gives the same memory another shape.
bool isAlias(Operation *op);

bool isSplat(Value tensor);

/// Moves the reshapes in `fusion` past maps and casts, so that as many ops as
/// can share the axes of those that move data.
void unifyShapes(FusionOp fusion);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_FUSIONGROUP_H
