//===- ConstantPool.h - Stores each large constant once -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_CONSTANTPOOL_H
#define WARPFOLD_LIB_TRANSFORMS_CONSTANTPOOL_H

#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/DialectResourceBlobManager.h"

#include <map>
#include <string_view>

namespace mlir::wf {

/// Keeps the constants of a graph in one form: small ones and splats are
/// attributes, and the rest are resources with distinct contents. A resource is
/// freed with its last constant, which an attribute could not be.
class ConstantPool {
public:
  /// Brings the graph's constants to that form. Fails on a resource of the
  /// wrong size.
  LogicalResult adopt(Operation *graph);

  ConstantOp create(OpBuilder &builder, Location loc, ElementsAttr elements);

  /// Takes row-major `bytes`, with one for each `i1`.
  ConstantOp create(OpBuilder &builder, Location loc, RankedTensorType type,
                    AsmResourceBlob bytes);

  /// Erases `value` if it is an unused constant or a broadcast of one.
  void eraseIfDead(Value value);

  /// Whether replacing the one use of `op` lets its contents go.
  bool hasOneUse(ConstantOp op) const;

  /// Returns the bytes of a constant, unless it is a splat or packs them.
  static std::optional<ArrayRef<char>> getBytes(ConstantOp op);

  /// Returns uninitialised room for a tensor.
  static AsmResourceBlob allocate(RankedTensorType type);

private:
  using Handle = DenseResourceElementsHandle;

  /// These count a reference to the resource that they return.
  ElementsAttr intern(ElementsAttr elements);
  ElementsAttr intern(ShapedType type, AsmResourceBlob bytes,
                      std::optional<Handle> holder = std::nullopt);
  void release(ElementsAttr elements);

  struct Resource {
    int64_t references = 0;
    bool canFree = true;
    /// Whether `byContents` names it.
    bool isInterned = false;
  };
  DenseMap<AsmDialectResourceHandle, Resource> resources;
  /// By a hash and then the bytes. `CachedHashStringRef` would cut their size
  /// to 32 bits.
  std::map<std::pair<uint64_t, std::string_view>, Handle> byContents;
};

/// Says whether a few small ops compute `tensor` from constants.
bool followsFromConstants(Value tensor, int depth = 8);

/// If `op` is a convolution or a matrix product with constant weights, whose
/// result is scaled and shifted by a constant for each channel, scales the
/// weights instead and leaves at most one addition. Weights of 16 bits stay as
/// they are, and one multiply-add is left.
void foldScales(Operation *op, ConstantPool &pool);

/// Copies a tensor of `type` between two layouts, whose strides are in
/// elements.
void copyStrided(ShapedType type, const char *source,
                 ArrayRef<int64_t> sourceStrides, char *result,
                 ArrayRef<int64_t> resultStrides);

/// Whether `convertWeights` goes from the one element type to the other.
bool canConvertWeights(Type from, Type to);

/// Converts as `wf.cast` does.
void convertWeights(ArrayRef<char> source, Type from, Type to,
                    MutableArrayRef<char> result);

/// Multiplies runs of `run` floats by each of `scales` in turn, over and over.
/// Fails if a product is not finite.
LogicalResult scaleWeights(ArrayRef<char> source, Type element, int64_t run,
                           ArrayRef<double> scales,
                           MutableArrayRef<char> result);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_CONSTANTPOOL_H
