//===- LinearLayer.h - A matmul that treats all its rows alike ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TRANSFORMS_LINEARLAYER_H
#define WARPFOLD_LIB_TRANSFORMS_LINEARLAYER_H

#include "warpfold/Dialect/WfOps.h"

namespace mlir::wf {

/// A matmul by one matrix, and the maps after it that treat all rows alike. So
/// its rows may come in any order and shape.
class LinearLayer {
public:
  static std::optional<LinearLayer> match(MatmulOp op);

  MatmulOp getProduct() const { return product; }
  Value getInput() const { return getProduct().getLhs(); }
  Value getResult() const { return ops.back()->getResult(0); }
  int64_t getDepth() const { return getShape(getInput()).back(); }
  int64_t getColumns() const { return getShape(getResult()).back(); }

  /// Returns the weights, and then what else the maps read. Each of those is a
  /// single number, or has one for each column.
  SmallVector<Value> getParameters() const;

  /// Says whether they differ only in their input and their parameters.
  bool hasSameSteps(const LinearLayer &other) const;

  /// Returns a matrix: the layer's result for the rows of `input`.
  Value apply(ImplicitLocOpBuilder &builder, Value input,
              ValueRange parameters) const;

  /// Erases the layer, whose result must be unused.
  void erase();

private:
  /// Leaves out the product and the reshapes.
  SmallVector<Operation *> getSteps() const;

  MatmulOp product;
  /// From the product on. Each is the only user of the one before it.
  SmallVector<Operation *> ops;
};

/// Says whether `op`, which may be null, is a matmul of two batches, as those
/// of attention are.
bool isBatchedProduct(Operation *op);

/// Says whether only batched products read `tensor`, through views, casts and
/// scalings.
bool feedsBatchedProducts(Value tensor);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TRANSFORMS_LINEARLAYER_H
