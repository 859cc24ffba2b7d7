//===- Shapes.h - Extents, element types and signatures -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_SHAPES_H
#define WARPFOLD_DIALECT_SHAPES_H

#include "warpfold/Dialect/Extents.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/ValueRange.h"

namespace mlir::wf {

inline constexpr StringLiteral kNameAttr = "wf.name";
inline constexpr StringLiteral kAlignmentAttr = "wf.alignment";
inline constexpr StringLiteral kStridesAttr = "wf.strides";
inline constexpr StringLiteral kSymbolsAttr = "wf.symbols";
inline constexpr StringLiteral kCheckAttr = "wf.check";
inline constexpr StringLiteral kRunStateAttr = "wf.run_state";
inline constexpr StringLiteral kCheckOverflowAttr = "wf.check_overflow";
inline constexpr StringLiteral kTensorCoresAttr = "wf.tensor_cores";
/// On a graph: a line for each product, on whether it multiplies bytes.
inline constexpr StringLiteral kQuantizedAttr = "wf.quantized";

/// A batch of products of `rows` by `depth` and `depth` by `columns` matrices.
struct ProductShape {
  SmallVector<AffineExpr> batch;
  AffineExpr rows, columns, depth;

  AffineExpr countProducts() const;
};

/// On a lowered function: the type that it had on tensors.
inline constexpr StringLiteral kSignatureAttr = "wf.signature";
/// On a kernel: what profiles call it.
inline constexpr StringLiteral kLabelAttr = "wf.label";
/// On a launch: its traffic, as an affine map of the symbols.
inline constexpr StringLiteral kBytesMovedAttr = "wf.bytes_moved";
/// On a launch: its operations on tensor cores, as an affine map of the
/// symbols, and the type of their factors.
inline constexpr StringLiteral kFlopsAttr = "wf.flops";
inline constexpr StringLiteral kFlopTypeAttr = "wf.flop_type";
/// On a launch: the positions of the kernel's operands that it may write.
inline constexpr StringLiteral kWrittenAttr = "wf.written";
/// On a step that runs aside: how many later steps need not wait for it.
inline constexpr StringLiteral kOverlapsAttr = "wf.overlaps";
/// On the workspace: the most bytes that are in use at once.
inline constexpr StringLiteral kLiveBytesAttr = "wf.live_bytes";

inline constexpr int64_t kDefaultAlignment = 16;

/// Limits under which no index arithmetic overflows. Zero extents count as one
/// towards `kMaxElements`, which also bounds each number in a window.
inline constexpr int64_t kMaxRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;
/// Resampled and adaptive axes are tabulated at compile time.
inline constexpr int64_t kMaxTabulatedExtent = int64_t{1} << 24;

/// Kernels work out where a symbolic axis is sampled, perhaps in `f32`.
inline constexpr int64_t kMaxSymbolicSampledExtent = int64_t{1} << 20;

/// One for each axis of a tensor.
using Extents = SmallVector<AffineExpr>;

/// `tensor` must have passed `verifyTensorType`.
Extents getExtents(Type tensor);

inline Extents getExtents(Value tensor) { return getExtents(tensor.getType()); }

AffineExpr getExtent(Type tensor, int64_t axis);
inline AffineExpr getExtent(Value tensor, int64_t axis) {
  return getExtents(tensor)[axis];
}

inline ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}
inline int64_t getRank(Value tensor) { return std::ssize(getShape(tensor)); }

/// Puts the extents in their normal form.
RankedTensorType getTensorType(ArrayRef<AffineExpr> extents, Type elementType);

/// Broadcasts as NumPy does.
FailureOr<Extents> broadcastExtents(ArrayRef<AffineExpr> lhs,
                                    ArrayRef<AffineExpr> rhs);
FailureOr<Extents> broadcastExtents(ValueRange tensors);

/// Returns whether the tensor type `from` broadcasts to the shape of `to`.
bool broadcastsTo(Type from, Type to);

/// Returns the `wf.symbols` of the function that is or holds `op`.
SmallVector<SymbolAttr> getSymbols(Operation *op);

/// Returns the largest extent that each axis of `tensor` can have.
SmallVector<int64_t> getMaxShape(Type tensor, ArrayRef<SymbolAttr> symbols);

/// Returns the shape by which to judge what `tensor` costs.
SmallVector<int64_t> getTypicalShape(Type tensor, ArrayRef<SymbolAttr> symbols);

/// Returns the `wf.alignment` among an argument's attributes, which may be
/// null, or the default.
int64_t getAlignment(DictionaryAttr attributes);

bool isElementType(Type type);

/// Checks the element type, the extents and the limits above.
LogicalResult verifyTensorType(function_ref<InFlightDiagnostic()> emitError,
                               Type type, ArrayRef<SymbolAttr> symbols);

/// Returns the type that `arith` uses for an element: signless if unsigned.
Type getScalarType(Type elementType);

/// Returns the type that memory holds: as above, and `i8` for `i1`.
Type getStorageType(Type elementType);

int64_t getElementBytes(Type elementType);
/// For a static shape.
int64_t countBytes(ShapedType type);

inline AffineExpr countElements(Value tensor) {
  return multiplyExtents(tensor.getContext(), getExtents(tensor));
}

/// Says whether the elements of `tensor` are integers or floats of 8 bits.
inline bool holdsBytes(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getElementTypeBitWidth() == 8;
}

/// The most that a thread loads or stores at once.
inline constexpr int64_t kVectorBytes = 16;
/// The unit in which the L2 cache is read and written.
inline constexpr int64_t kSectorBytes = 32;

/// Returns the `wf.overlaps` of a step, which is 0 unless it runs aside.
uint32_t getOverlaps(Operation *step);

bool isFloat8(Type elementType);

double getLargestFinite(Type floatType);

/// Returns the type of a sum: `f32` for a 16-bit float, otherwise the same.
Type getAccumulatorType(Type elementType);

/// Returns the elements of a product of two tensors, or says why there is none.
FailureOr<Type> inferProductElement(std::optional<Location> loc, Type lhs,
                                    Type rhs, bool widens);

/// Returns the shape that pooling `input` gives, or says why there is none.
FailureOr<RankedTensorType> inferWindowedType(std::optional<Location> loc,
                                              Type input, WindowAttr window);

/// Returns the shape that resampling `input` gives, or says why there is none.
FailureOr<RankedTensorType> inferSampledType(std::optional<Location> loc,
                                             Type input, SamplingAttr sampling);

/// Checks that `axes` are distinct axes of a tensor of rank `rank`.
LogicalResult verifyAxes(std::optional<Location> loc, ArrayRef<int64_t> axes,
                         int64_t rank);

/// Checks that `axes` are distinct static axes of `tensor`.
LogicalResult verifyStaticAxes(std::optional<Location> loc,
                               ArrayRef<int64_t> axes, Type tensor);

/// Checks that `axes` are distinct axes of each of `tensors`. An axis that is
/// symbolic in any of them must never be empty in any.
LogicalResult verifyFilledAxes(Operation *op, ArrayRef<int64_t> axes,
                               ArrayRef<Type> tensors);

/// Checks that row-major positions over `axes` have static strides.
LogicalResult verifyIndexAxes(Operation *op, ArrayRef<int64_t> axes,
                              Type tensor);

} // namespace mlir::wf

#endif // WARPFOLD_DIALECT_SHAPES_H
