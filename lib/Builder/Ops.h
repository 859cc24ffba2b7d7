//===- Ops.h - The ops that the builder offers ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_BUILDER_OPS_H
#define WARPFOLD_LIB_BUILDER_OPS_H

#include "Builder/ExtentTable.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::wf {

/// Converts attributes by name. A getter gives null if there is no such
/// attribute, and also after a diagnostic, which makes `finish` fail.
class AttributeReader {
public:
  AttributeReader(Location loc, ArrayRef<WfAttribute> attributes,
                  const ExtentTable &extents)
      : loc(loc), builder(loc.getContext()), attributes(attributes),
        extents(extents), isRead(attributes.size()) {}

  DenseI64ArrayAttr getIntegers(StringRef name);
  DenseF64ArrayAttr getReals(StringRef name);
  IntegerAttr getInteger(StringRef name);
  FloatAttr getReal(StringRef name);
  /// Gives an `i64` or an `f64`, whichever the caller gave.
  TypedAttr getNumber(StringRef name);
  UnitAttr getFlag(StringRef name);
  StringAttr getText(StringRef name);
  Type getElementType(StringRef name);

  /// These read the attribute's parameters, each by its own name.
  Attribute getWindow();
  Attribute getSampling();

  /// Reads an attribute of an op of the dialect.
  Attribute getInherent(OperationName op, StringRef name);

  /// Fails without a diagnostic if an earlier one explains it.
  LogicalResult require(StringRef name, bool isPresent);

  /// Fails if a getter has, or if an attribute is still unread.
  LogicalResult finish();

private:
  const WfAttribute *find(StringRef name);
  template <typename T>
  std::optional<ArrayRef<T>> get(StringRef name, WfAttributeKind kind,
                                 StringRef expected, bool isSingle = false);
  template <typename Enum>
  std::optional<Enum> getEnum(StringRef name);
  template <typename Enum>
  Attribute getEnumAttr(StringRef name);
  InFlightDiagnostic emitError();

  Location loc;
  Builder builder;
  ArrayRef<WfAttribute> attributes;
  const ExtentTable &extents;
  llvm::SmallBitVector isRead;
  bool hasFailed = false;
};

/// A caller's request for an op.
struct OpRequest {
  OpBuilder &builder;
  Location loc;
  StringRef name;
  ValueRange operands;
  AttributeReader attributes;
  const ExtentTable &extents;

  LogicalResult checkOperandCount(size_t min, size_t max) const;
};

// Each of these gives nothing if it does not know the name. Otherwise it gives
// the result of one verified op, or null after a diagnostic.

std::optional<Value> buildElementwiseOp(OpRequest &request);
std::optional<Value> buildTensorOp(OpRequest &request);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_BUILDER_OPS_H
