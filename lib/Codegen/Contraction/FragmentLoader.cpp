//===- FragmentLoader.cpp - From a panel to registers ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/FragmentLoader.h"

#include "Ops/Scalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;

static Index getLane(KernelBuilder &kernel) {
  return mod(kernel.getThreadId(), kWarpThreads);
}

static Condition isUnmasked(const FragmentLoader &loader, Index depth) {
  return loader.maskedTile
             ? loader.factor.tiles.locatePixel(*loader.maskedTile, depth).inside
             : Condition();
}

/// Clears the elements of one register that are masked.
static Value mask(const FragmentLoader &loader, Value vector, Index depth) {
  KernelBuilder &kernel = loader.factor.tiles.kernel;
  if (!loader.maskedTile)
    return vector;
  int64_t count = cast<VectorType>(vector.getType()).getNumElements();
  Type i32 = kernel.getI32Type();
  Value kept = kernel.integer(i32, 0);
  for (int64_t i = 0; i < count; ++i)
    kept = kernel.select(
        isUnmasked(loader, depth + mod(getLane(kernel), 4) * count + i),
        kernel.integer(i32, int64_t(llvm::maxUIntN(32 / count * (i + 1)))),
        kept);
  return LLVM::BitcastOp::create(
      kernel, vector.getType(),
      arith::AndIOp::create(
          kernel, LLVM::BitcastOp::create(kernel, i32, vector), kept));
}

Value FragmentLoader::loadElement(Index across, Index depth,
                                  Index group) const {
  KernelBuilder &kernel = factor.tiles.kernel;
  Value address = kernel.emitAddress(
      factor.swizzle(base + factor.getAddress(across, depth, group)));
  Value element = memref::LoadOp::create(kernel, factor.shared, address);
  return kernel.select(Condition::less(depth, getDepth()) &&
                           isUnmasked(*this, depth),
                       element, kernel.zero(element.getType()));
}

/// Loads this thread's share of one matrix, without `ldmatrix`.
static Value loadShare(const FragmentLoader &loader, VectorType type,
                       Index across, Index depth, Index group) {
  const Factor &factor = loader.factor;
  KernelBuilder &kernel = factor.tiles.kernel;
  int64_t count = type.getNumElements();
  across = across + floorDiv(getLane(kernel), 4);
  depth = depth + mod(getLane(kernel), 4) * count;
  Index first = loader.base + factor.getAddress(across, depth, group);
  auto follows = [&](int64_t i) {
    return loader.base + factor.getAddress(across, depth + i, group) ==
           first + i;
  };
  if (count > 1 && first.getDivisor() % count == 0 && !loader.maskedTile &&
      llvm::all_of(llvm::seq<int64_t>(1, count), follows)) {
    auto run = vector::LoadOp::create(
        kernel, type, factor.shared, kernel.emitAddress(factor.swizzle(first)));
    run.setAlignment(count * factor.panel.elementBytes);
    Values elements = unpack(kernel, Value(run));
    for (auto [i, value] : llvm::enumerate(elements))
      value =
          kernel.select(Condition::less(depth + int64_t(i), loader.getDepth()),
                        value, kernel.zero(type.getElementType()));
    return vector::FromElementsOp::create(kernel, type, elements);
  }
  return vector::FromElementsOp::create(
      kernel, type, llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
        return loader.loadElement(across, depth + i, group);
      }));
}

static Values load(const FragmentLoader &loader, Index across, int64_t depth,
                   Index group, SharedFactor::Arrangement arrange) {
  const Factor &factor = loader.factor;
  KernelBuilder &kernel = factor.tiles.kernel;
  int64_t vector = factor.geometry.getVector();
  auto type = VectorType::get(vector / 4, getElementTypeOrSelf(factor.shared));
  // `ldmatrix` moves rows of 16 bytes, and transposes only 16-bit floats.
  Values loaded;
  if (!factor.isPacked && factor.panel.getVector() == vector &&
      (factor.isDepthMajor || factor.panel.elementBytes == 2))
    loaded = factor.at(loader.base, group)
                 .loadFragments(kernel, across, depth, arrange);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t matrix) {
    auto [sideways, along] = arrange(matrix);
    if (depth + along.getOffset() >= loader.getDepth())
      return kernel.constant(kernel.getZeroAttr(type));
    return loaded.empty() ? loadShare(loader, type, across + sideways,
                                      depth + along, group)
                          : mask(loader, loaded[matrix], depth + along);
  });
}

Values FragmentLoader::loadRows(Index row, int64_t depth, Index group) const {
  return load(*this, row, depth, group, [&](Index matrix) {
    return std::pair(mod(matrix, 2) * 8,
                     floorDiv(matrix, 2) * factor.geometry.getVector());
  });
}

SmallVector<Values, kSplitParts>
FragmentLoader::splitRows(Index row, int64_t depth, Index group) const {
  KernelBuilder &kernel = factor.tiles.kernel;
  return packParts(kernel, unpack(kernel, loadRows(row, depth, group)));
}

Values FragmentLoader::loadColumns(Index column, int64_t depth,
                                   bool hasNext) const {
  return load(*this, column, depth, 0, [&](Index matrix) {
    return std::pair(floorDiv(matrix, 2) * (hasNext ? kFragmentColumns : 0),
                     mod(matrix, 2) * factor.geometry.getVector());
  });
}
