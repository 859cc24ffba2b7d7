//===- Elements.cpp - Single elements, held as their bits -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Array.h"

#include "warpfold/Dialect/Shapes.h"

#include "llvm/ADT/APSInt.h"

#include <bit>
#include <cstring>

using namespace mlir;
using namespace mlir::wf;

static_assert(std::endian::native == std::endian::little);

HostTensor reference::makeTensor(RankedTensorType type) {
  return {type, std::vector<char>(type.getNumElements() *
                                  getElementBytes(type.getElementType()))};
}

APInt reference::getElement(const HostTensor &tensor, size_t position) {
  unsigned width = tensor.type.getElementType().getIntOrFloatBitWidth();
  size_t size = llvm::divideCeil(width, 8);
  uint64_t bits = 0;
  std::memcpy(&bits, &tensor.bytes[position * size], size);
  return {width, width == 1 ? bits != 0 : bits};
}

void reference::setElement(HostTensor &tensor, size_t position,
                           const APInt &bits) {
  size_t size = llvm::divideCeil(bits.getBitWidth(), 8);
  std::memcpy(&tensor.bytes[position * size], bits.getRawData(), size);
}

int64_t reference::toInteger(const APInt &bits, Type type) {
  return type.isUnsignedInteger() || bits.getBitWidth() == 1
             ? static_cast<int64_t>(bits.getZExtValue())
             : bits.getSExtValue();
}

double reference::toReal(const APInt &bits, Type type) {
  if (type.isF32())
    return bits.bitsToFloat();
  if (type.isF64())
    return bits.bitsToDouble();
  if (auto real = dyn_cast<FloatType>(type))
    return APFloat(real.getFloatSemantics(), bits).convertToDouble();
  return static_cast<double>(toInteger(bits, type));
}

APInt reference::fromReal(double value, Type type) {
  if (type.isF32())
    return APInt::floatToBits(static_cast<float>(value));
  if (type.isF64())
    return APInt::doubleToBits(value);
  if (auto real = dyn_cast<FloatType>(type)) {
    APFloat narrowed(static_cast<float>(value));
    bool losesInfo = false;
    narrowed.convert(real.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                     &losesInfo);
    return narrowed.bitcastToAPInt();
  }
  if (type.isInteger(1))
    return {1, value != 0};
  return saturate(value, type.getIntOrFloatBitWidth(),
                  type.isUnsignedInteger());
}

APInt reference::saturate(double value, unsigned width, bool isUnsigned) {
  llvm::APSInt result(width, isUnsigned);
  bool isExact = false;
  APFloat(value).convertToInteger(result, APFloat::rmTowardZero, &isExact);
  return result;
}
