//===- ExtentTable.cpp - Extents as the C API has them --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/ExtentTable.h"

#include "Builder/DLPack.h"

#include "mlir/IR/Diagnostics.h"

using namespace mlir;
using namespace mlir::wf;

static constexpr int64_t kFirstNumber = -2;

int64_t ExtentTable::getNumber(AffineExpr extent) {
  if (auto constant = dyn_cast<AffineConstantExpr>(extent))
    return constant.getValue();
  if (!llvm::is_contained(symbolic, extent))
    symbolic.push_back(extent);
  return kFirstNumber - (llvm::find(symbolic, extent) - symbolic.begin());
}

FailureOr<Extents> ExtentTable::getExtents(Location loc,
                                           ArrayRef<int64_t> numbers) const {
  Extents extents;
  for (int64_t number : numbers) {
    if (number >= 0)
      extents.push_back(getAffineConstantExpr(number, loc.getContext()));
    else if (number <= kFirstNumber &&
             number > kFirstNumber - std::ssize(symbolic))
      extents.push_back(symbolic[kFirstNumber - number]);
    else
      return emitError(loc) << number << " is not an extent";
  }
  return extents;
}

FailureOr<Type> ExtentTable::getType(Location loc, WfTensorType type) const {
  Type element = findElementType(loc.getContext(), type.dtype);
  if (!element)
    return emitError(loc, "Warpfold lacks this element type");
  if (type.rank < 0)
    return emitError(loc, "a rank cannot be negative");
  FailureOr<Extents> extents =
      getExtents(loc, ArrayRef(type.extents, type.rank));
  if (failed(extents))
    return failure();
  return Type(getTensorType(*extents, element));
}

/// Returns the constant factor of a product, and appends its symbols.
static int64_t factorize(AffineExpr product, Extents &symbols) {
  int64_t constant = 1;
  product.walk([&](AffineExpr part) {
    if (auto number = dyn_cast<AffineConstantExpr>(part))
      constant = number.getValue();
    else if (isa<AffineSymbolExpr>(part))
      symbols.push_back(part);
  });
  return constant;
}

FailureOr<Extents> ExtentTable::inferExtents(Location loc,
                                             ArrayRef<int64_t> numbers,
                                             Type tensor) const {
  SmallVector<int64_t> given(numbers);
  int64_t *open = llvm::find(given, WF_INFERRED_EXTENT);
  if (open == given.end())
    return getExtents(loc, given);
  *open = 1;
  FailureOr<Extents> extents = getExtents(loc, given);
  if (failed(extents))
    return failure();

  MLIRContext *context = loc.getContext();
  Extents left, taken;
  int64_t total =
      factorize(multiplyExtents(context, wf::getExtents(tensor)), left);
  int64_t divisor = factorize(multiplyExtents(context, *extents), taken);
  bool divides = divisor != 0 && total % divisor == 0;
  for (AffineExpr symbol : taken) {
    divides &= llvm::is_contained(left, symbol);
    if (divides)
      left.erase(llvm::find(left, symbol));
  }
  if (!divides)
    return emitError(loc, "no extent makes [") << numbers << "] fit " << tensor;
  left.push_back(getAffineConstantExpr(total / divisor, context));
  (*extents)[open - given.begin()] = multiplyExtents(context, left);
  return extents;
}
