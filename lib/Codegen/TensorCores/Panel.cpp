//===- Panel.cpp - A factor in shared memory ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/Panel.h"

#include "warpfold/Tile/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::wf;

TypeAttr wf::getFormat(Operation *product, unsigned factor) {
  Type type = getElementTypeOrSelf(product->getOperand(factor));
  return type == getScalarType(type) ? TypeAttr() : TypeAttr::get(type);
}

Index Panel::locate(Index row, Index column) const {
  return floorDiv(column, rowLength) * getBoxPitch() + row * rowLength +
         mod(column, rowLength);
}

Index Panel::swizzle(KernelBuilder &kernel, Index address) const {
  constexpr int64_t kMaxAddress = 1 << 18;
  int64_t mask = rowLength - getVector();
  if (!isSwizzled || mask == 0)
    return address;
  // The number of each 128-byte line permutes its pieces. Whole periods stay
  // outside, so that they fold into the instruction.
  int64_t period = 8 * rowLength;
  int64_t whole = llvm::divideFloorSigned(address.getOffset(), period) * period;
  Type i32 = kernel.getI32Type();
  Value plain = kernel.emit(address - whole, i32);
  Value line = arith::ShRUIOp::create(kernel, plain, kernel.integer(i32, 3));
  Value permuted = arith::XOrIOp::create(
      kernel, plain,
      arith::AndIOp::create(kernel, line, kernel.integer(i32, mask)));
  return kernel.wrap(permuted, 0, kMaxAddress) + whole;
}

Values SharedFactor::loadFragments(KernelBuilder &kernel, Index across,
                                   Index depth, Arrangement arrange) const {
  // Each lane names one row of one matrix.
  Index lane = mod(kernel.getThreadId(), kWarpThreads);
  auto [sideways, along] = arrange(floorDiv(lane, 8));
  Index &byRow = isDepthMajor ? sideways : along;
  byRow = byRow + mod(lane, 8);
  Index address = base + locate(across + sideways, depth + along);
  auto type =
      VectorType::get(panel.getVector() / 4, getElementTypeOrSelf(shared));
  return tile::FragmentOp::create(
             kernel, SmallVector<Type>(4, type), shared,
             kernel.emitAddress(panel.swizzle(kernel, address)),
             /*transposed=*/!isDepthMajor)
      .getResults();
}

Values SharedFactor::loadVector(KernelBuilder &kernel, Index across,
                                Index depth) const {
  auto load = vector::LoadOp::create(
      kernel, VectorType::get(panel.getVector(), getElementTypeOrSelf(shared)),
      shared,
      kernel.emitAddress(panel.swizzle(kernel, base + locate(across, depth))));
  load.setAlignment(kVectorBytes);
  return vector::ToElementsOp::create(kernel, load).getResults();
}

Value SharedFactor::describe(KernelBuilder &kernel, Index across,
                             int64_t extent, Index depth) const {
  // Fields count in 16 bytes.
  auto find = [&](Index sideways, Index along) {
    return floorDiv(locate(sideways, along), panel.getVector());
  };
  Index start = find(across, depth);
  Index leading = 1;
  // Rows past the last tap are thrown away, but must lie in shared memory.
  if (!isDepthMajor && extent > panel.rowLength)
    leading = maximum(find(across + panel.rowLength, 0) - find(across, 0), 0);
  Index stride = isDepthMajor ? find(8, 0) : find(0, 8);
  auto type = kernel.getType<tile::MatrixType>(
      panel.getRowBytes(), stride.getOffset(), !isDepthMajor);
  Value first = kernel.emit(floorDiv(base, panel.getVector()) + start,
                            kernel.getI32Type());
  return tile::MatrixOp::create(kernel, type, first,
                                kernel.emit(leading, kernel.getI32Type()));
}
