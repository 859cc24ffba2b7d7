//===- Multiplier.cpp - Tensor-core instructions --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Contraction/Multiplier.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;

static constexpr int64_t kFragmentSums = 4;
static constexpr int64_t kWarpgroupRows = kWarpgroupWarps * kFragmentRows;

Multiplier::Multiplier(const Factor &image, const Factor &other, Index warp)
    : kernel(image.tiles.kernel), tiling(image.tiling), image(image),
      other(other), warp(warp), lane(mod(kernel.getThreadId(), kWarpThreads)),
      rowFragments(tiling.rows / tiling.rowWarps / kFragmentRows),
      columnFragments(tiling.columns / tiling.columnWarps / kFragmentColumns) {}

Values Multiplier::getZeros() const {
  return Values(tiling.getAccumulators(), kernel.real(kernel.getF32Type(), 0));
}

Index Multiplier::getRow(int64_t fragment) const {
  if (tiling.wgmma)
    return (floorDiv(warp, kWarpgroupWarps) * rowFragments + fragment) *
               kWarpgroupRows +
           mod(warp, kWarpgroupWarps) * kFragmentRows;
  return (floorDiv(warp, tiling.columnWarps) * rowFragments + fragment) *
         kFragmentRows;
}

Index Multiplier::getColumn(int64_t fragment) const {
  return (mod(warp, tiling.columnWarps) * columnFragments + fragment) *
         kFragmentColumns;
}

std::pair<Index, Index> Multiplier::locate(int64_t accumulator) const {
  int64_t fragment = accumulator / kFragmentSums;
  return {getRow(fragment / columnFragments) + floorDiv(lane, 4) +
              accumulator / 2 % 2 * 8,
          getColumn(fragment % columnFragments) + mod(lane, 4) * 2 +
              accumulator % 2};
}

static Type getStructOf(ArrayRef<Value> values) {
  return LLVM::LLVMStructType::getLiteral(
      values.front().getContext(),
      SmallVector<Type>(values.size(), values.front().getType()));
}

static void unpack(KernelBuilder &kernel, Value packed,
                   MutableArrayRef<Value> values) {
  for (auto [i, value] : llvm::enumerate(values))
    value = LLVM::ExtractValueOp::create(kernel, packed, int64_t(i));
}

//===----------------------------------------------------------------------===//
// mma.sync
//===----------------------------------------------------------------------===//

namespace {

/// Loads the registers of one factor. Each holds a matrix of 8 rows or columns
/// of the tile by 16 bytes of depth.
struct FragmentLoader {
  /// Gives the offsets across and along the sum of each of four matrices.
  using Arrangement = function_ref<std::pair<Index, Index>(Index)>;

  Values load(Index across, int64_t depth, Index group,
              Arrangement arrange) const;
  Value loadElements(Index across, Index depth, Index group) const;
  Value mask(Value vector, Index depth) const;
  Value toRegister(Value vector) const;

  /// Returns how deep the step is, without what pads it to whole instructions.
  int64_t getDepth() const {
    const Tiling &tiling = factor.tiling;
    return factor.geometry.sumsPixels() ? tiling.depth
                                        : tiling.getSlabs() * tiling.channels;
  }

  KernelBuilder &kernel;
  const Factor &factor;
  Value shared;
  Index base, lane;
  bool rounds;
  /// If given, its pixels that lie outside the gradient read as zero.
  std::optional<Index> maskedTile = std::nullopt;
};

} // namespace

Value FragmentLoader::toRegister(Value vector) const {
  Type element = factor.geometry.elementType, i32 = kernel.getI32Type();
  if (element.isF16())
    return vector;
  Value bits = LLVM::BitcastOp::create(kernel, i32, vector);
  if (!element.isF32() || !rounds)
    return bits;
  // The instruction drops the low 13 bits. A carry must not turn NaN into zero.
  Value number = LLVM::BitcastOp::create(kernel, element, bits);
  return arith::SelectOp::create(
      kernel,
      arith::CmpFOp::create(kernel, arith::CmpFPredicate::UNO, number, number),
      kernel.integer(i32, INT32_MAX),
      arith::AddIOp::create(kernel, bits, kernel.integer(i32, 1 << 12)));
}

Value FragmentLoader::mask(Value vector, Index depth) const {
  if (!maskedTile)
    return vector;
  int64_t count = factor.geometry.getVector() / 4;
  Type i32 = kernel.getI32Type();
  Value kept = kernel.integer(i32, 0);
  for (int64_t i = 0; i < count; ++i)
    kept = kernel.select(
        factor.tiles.locatePixel(*maskedTile, depth + mod(lane, 4) * count + i)
            .inside,
        kernel.integer(i32, int64_t(llvm::maxUIntN(32 / count * (i + 1)))),
        kept);
  return LLVM::BitcastOp::create(
      kernel, vector.getType(),
      arith::AndIOp::create(
          kernel, LLVM::BitcastOp::create(kernel, i32, vector), kept));
}

Value FragmentLoader::loadElements(Index across, Index depth,
                                   Index group) const {
  Type element = factor.geometry.elementType;
  int64_t count = factor.geometry.getVector() / 4;
  auto type = VectorType::get(count, element);
  depth = depth + mod(lane, 4) * count;
  auto locate = [&](int64_t i) {
    return base +
           factor.getAddress(across + floorDiv(lane, 4), depth + i, group);
  };
  auto emit = [&](Index address) {
    return kernel.emitAddress(factor.swizzle(address));
  };
  Values elements;
  if (count == 2 && locate(1) == locate(0) + 1 &&
      locate(0).getDivisor() % 2 == 0) {
    auto pair = vector::LoadOp::create(kernel, type, shared, emit(locate(0)));
    pair.setAlignment(sizeof(uint32_t));
    elements = Values(vector::ToElementsOp::create(kernel, pair).getResults());
  } else {
    for (int64_t i = 0; i < count; ++i)
      elements.push_back(
          memref::LoadOp::create(kernel, shared, emit(locate(i))));
  }
  for (auto [i, value] : llvm::enumerate(elements))
    value = kernel.select(Condition::less(depth + int64_t(i), getDepth()),
                          value, kernel.real(element, 0));
  return vector::FromElementsOp::create(kernel, type, elements);
}

Values FragmentLoader::load(Index across, int64_t depth, Index group,
                            Arrangement arrange) const {
  const Geometry &geometry = factor.geometry;
  int64_t count = geometry.getVector() / 4;
  Value loaded;
  if (!factor.isPacked && (factor.isDepthMajor || count == 2)) {
    // Each lane names one row of one matrix.
    auto [sideways, along] = arrange(floorDiv(lane, 8));
    Index &byRow = factor.isDepthMajor ? sideways : along;
    byRow = byRow + mod(lane, 8);
    Index address =
        base + factor.getAddress(across + sideways, depth + along, group);
    loaded = nvgpu::LdMatrixOp::create(
        kernel, VectorType::get({4, count}, geometry.elementType), shared,
        kernel.emitAddress(factor.swizzle(address)),
        /*transpose=*/!factor.isDepthMajor, /*numTiles=*/4);
  }
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t matrix) {
    auto [sideways, along] = arrange(matrix);
    if (depth + along.getOffset() >= getDepth())
      return toRegister(kernel.constant(
          kernel.getZeroAttr(VectorType::get(count, geometry.elementType))));
    Value vector = loaded
                       ? vector::ExtractOp::create(kernel, loaded, matrix)
                       : loadElements(across + sideways, depth + along, group);
    return toRegister(mask(vector, depth + along));
  });
}

Values Multiplier::multiplyByWarps(Values sums, Value shared, Slots slots,
                                   Index pixelTile, bool rounds) const {
  const Geometry &geometry = tiling.geometry;
  int64_t vector = geometry.getVector(), unit = geometry.getDepthUnit();
  Type element = geometry.elementType;
  NVVM::MMATypes type = element.isF16()    ? NVVM::MMATypes::f16
                        : element.isBF16() ? NVVM::MMATypes::bf16
                                           : NVVM::MMATypes::tf32;
  FragmentLoader lhs = {kernel, image, shared, slots.image, lane, rounds};
  FragmentLoader rhs = {kernel, other, shared, slots.other, lane, rounds};
  if (tiling.sumsOverhang())
    lhs.maskedTile = pixelTile;

  for (int64_t depth = 0; depth < tiling.depth; depth += unit) {
    DenseMap<std::pair<int64_t, Index>, Values> rows;
    Values pair;
    for (int64_t column = 0; column < columnFragments; ++column) {
      int64_t next = column + 1 < columnFragments ? kFragmentColumns : 0;
      if (column % 2 == 0)
        pair = rhs.load(getColumn(column), depth, 0, [&](Index matrix) {
          return std::pair(floorDiv(matrix, 2) * next, mod(matrix, 2) * vector);
        });
      Index group = floorDiv(getColumn(column), tiling.getColumnsPerGroup());
      for (int64_t row = 0; row < rowFragments; ++row) {
        Values &fragment = rows[{row, group}];
        if (fragment.empty())
          fragment = lhs.load(getRow(row), depth, group, [&](Index matrix) {
            return std::pair(mod(matrix, 2) * 8, floorDiv(matrix, 2) * vector);
          });
        auto own = MutableArrayRef(sums).slice(
            (row * columnFragments + column) * kFragmentSums, kFragmentSums);
        unpack(kernel,
               NVVM::MmaOp::create(
                   kernel, getStructOf(own), fragment,
                   ArrayRef(pair).slice(column % 2 * 2, 2),
                   ArrayRef<Value>(own),
                   ArrayRef<int64_t>{kFragmentRows, kFragmentColumns, unit},
                   /*b1Op=*/std::nullopt, /*intOverflow=*/std::nullopt,
                   std::array{type, type},
                   std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}),
               own);
      }
    }
  }
  return sums;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

/// Builds the matrix descriptor of the PTX manual, for `extent` rows or columns
/// of the tile. `base` is the panel's byte address.
static Value describe(const Factor &factor, Index base, Index across,
                      int64_t extent, int64_t depth) {
  KernelBuilder &kernel = factor.tiles.kernel;
  const Panel &panel = factor.panel;
  // Fields count in 16 bytes.
  auto locate = [&](Index sideways, Index along) {
    return floorDiv(factor.getAddress(sideways, along, 0),
                    factor.geometry.getVector());
  };
  Index start = locate(across, depth);
  Index leading = 1;
  // Rows past the last tap are thrown away, but must lie in shared memory.
  if (!factor.isDepthMajor && extent > panel.rowLength)
    leading =
        maximum(locate(across + panel.rowLength, 0) - locate(across, 0), 0);
  Index stride = factor.isDepthMajor ? locate(8, 0) : locate(0, 8);
  int64_t swizzle = 8 - llvm::Log2_64(panel.getRowBytes());

  Type i64 = kernel.getI64Type();
  Value low =
      kernel.emit(floorDiv(base, kVectorBytes) + start + leading * 65536,
                  kernel.getI32Type());
  return arith::OrIOp::create(
      kernel, arith::ExtUIOp::create(kernel, i64, low),
      kernel.integer(i64, int64_t(uint64_t(swizzle) << 62 |
                                  uint64_t(stride.getOffset()) << 32)));
}

/// Stops LLVM from moving the uses of `values` above this place. It emits no
/// instruction.
static void pin(KernelBuilder &kernel, MutableArrayRef<Value> values) {
  for (Value &value : values)
    value = LLVM::InlineAsmOp::create(
                kernel, value.getType(), value, "",
                value.getType().isF32() ? "=f,0" : "=r,0",
                /*has_side_effects=*/true, /*is_align_stack=*/false,
                LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
                /*operand_attrs=*/nullptr)
                .getRes();
}

Values Multiplier::multiplyByWarpgroups(Values sums, Index shared,
                                        Slots slots) const {
  const Geometry &geometry = tiling.geometry;
  Type element = geometry.elementType;
  NVVM::WGMMATypes type = element.isF16()    ? NVVM::WGMMATypes::f16
                          : element.isBF16() ? NVVM::WGMMATypes::bf16
                                             : NVVM::WGMMATypes::tf32;
  int64_t unit = geometry.getDepthUnit();
  int64_t columns = tiling.getInstructionColumns();
  int64_t perRow = tiling.columns / columns;
  auto shape = kernel.getAttr<NVVM::MMAShapeAttr>(int(kWarpgroupRows),
                                                  int(columns), int(unit));
  auto getSums = [&](int64_t instruction) {
    int64_t count = columns / kFragmentColumns * kFragmentSums;
    return MutableArrayRef(sums).slice(instruction * count, count);
  };

  // Hoisted out of the loops, descriptors would fill the registers.
  Value address =
      kernel.emit(floorDiv(shared, kVectorBytes), kernel.getI32Type());
  pin(kernel, address);
  shared =
      kernel.wrap(address, 0, shared.getMax() / kVectorBytes) * kVectorBytes;
  pin(kernel, sums);
  Values packed;
  for (int64_t number = 0; number < rowFragments * perRow; ++number) {
    Value all = LLVM::PoisonOp::create(kernel, getStructOf(getSums(number)));
    for (auto [i, sum] : llvm::enumerate(getSums(number)))
      all = LLVM::InsertValueOp::create(kernel, all, sum, int64_t(i));
    packed.push_back(all);
  }
  NVVM::WgmmaFenceAlignedOp::create(kernel);
  for (int64_t depth = 0; depth < tiling.depth; depth += unit) {
    for (int64_t number = 0; number < std::ssize(packed); ++number) {
      Index row =
          getRow(number / perRow) - mod(warp, kWarpgroupWarps) * kFragmentRows;
      Value lhs = describe(image, shared + slots.image * geometry.elementBytes,
                           row, kWarpgroupRows, depth);
      Value rhs = describe(other, shared + slots.other * geometry.elementBytes,
                           number % perRow * columns, columns, depth);
      Value &all = packed[number];
      all = NVVM::WgmmaMmaAsyncOp::create(
          kernel, all.getType(), all, lhs, rhs, shape, type, type,
          NVVM::WGMMATypes::f32, NVVM::WGMMAScaleOut::one,
          NVVM::WGMMAScaleIn::one, NVVM::WGMMAScaleIn::one,
          image.isDepthMajor ? NVVM::MMALayout::row : NVVM::MMALayout::col,
          other.isDepthMajor ? NVVM::MMALayout::col : NVVM::MMALayout::row,
          /*satfinite=*/nullptr);
    }
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(kernel);
  for (auto [number, all] : llvm::enumerate(packed))
    unpack(kernel, all, getSums(int64_t(number)));
  return sums;
}

Values Multiplier::awaitWarpgroups(Values sums) const {
  NVVM::WgmmaWaitGroupSyncOp::create(kernel, 0);
  pin(kernel, sums);
  return sums;
}
