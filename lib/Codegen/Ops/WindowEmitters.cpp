//===- WindowEmitters.cpp - Elements of windows that do not separate ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Scalars.h"
#include "Ops/Taps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::wf;

/// Returns the row-major number of a tap in its window.
static Index getTapNumber(const Read &read, WindowAttr window) {
  return linearize(
      llvm::map_to_vector(read.taps, [](const Tap &tap) { return tap.number; }),
      getRowMajorStrides(toPoint(window.getSize().asArrayRef())));
}

/// Sums the first operand of `op` over the taps of each point. `getMasks` may
/// move the reads, and says for each of them whether it counts.
static Values sumTaps(Evaluator &evaluator, Operation *op,
                      ArrayRef<Point> points,
                      function_ref<SmallVector<Values>(Reads &)> getMasks) {
  KernelBuilder &kernel = evaluator.getKernel();
  Type element = getElementTypeOrSelf(op->getResult(0));
  Type wide = getAccumulatorType(element);
  Value zero = kernel.zero(getScalarType(wide));
  Values sums = foldTaps(
      evaluator, op, points, Values(points.size(), zero),
      [&](Reads &reads, Values partial) {
        SmallVector<Values> masks = getMasks(reads);
        SmallVector<Values> inputs =
            reads.evaluate(evaluator, op->getOperand(0));
        for (auto [sum, values, counts] :
             llvm::zip_equal(partial, inputs, masks))
          for (auto [value, mask] : llvm::zip_equal(values, counts)) {
            Value term = convert(kernel, value, element, wide);
            sum = kernel.createOrFold<arith::SelectOp>(
                mask, sum == zero ? term : add(kernel, sum, term), sum);
          }
        return partial;
      });
  for (Value &sum : sums)
    sum = convert(kernel, sum, wide, element);
  return sums;
}

/// Returns an index in 32 bits, or -1 if it does not fit, so that each of the
/// many comparisons with it is one instruction.
static Value narrowIndex(KernelBuilder &kernel, Value index) {
  Type i32 = kernel.getI32Type();
  Value narrow = kernel.resize(index, i32);
  if (!index.getType().isInteger(64))
    return narrow;
  Value fits =
      arith::CmpIOp::create(kernel, arith::CmpIPredicate::ule, index,
                            kernel.integer(index.getType(), INT32_MAX));
  return arith::SelectOp::create(kernel, fits, narrow, kernel.integer(i32, -1));
}

/// An element gets the gradient of each window that holds it and chose it.
template <>
Values wf::emitElements(Evaluator &evaluator, PoolGradOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point extents = kernel.getExtents(op.getType());
  std::optional<ArrayRef<int64_t>> axes = op.getIndexAxes();
  return sumTaps(evaluator, op, points, [&](Reads &reads) {
    SmallVector<Values> masks = reads.evaluate(evaluator, op.getIndices());
    for (auto [point, taps, chosen] : llvm::zip_equal(points, reads, masks))
      for (auto [read, index] : llvm::zip_equal(taps, chosen)) {
        Index own = axes ? encodePosition(point, *axes, extents)
                         : getTapNumber(read, op.getWindow());
        if (own.getMax() <= INT32_MAX)
          index = narrowIndex(kernel, index);
        // Many points read one index, and then share its mask too.
        int64_t noTap = std::min(own.getMin(), 0L) - 1;
        index = kernel.select(read.valid, index,
                              kernel.integer(index.getType(), noTap));
        index = arith::CmpIOp::create(kernel, arith::CmpIPredicate::eq, index,
                                      kernel.emit(own, index.getType()));
      }
    return masks;
  });
}

template <>
FailureOr<Bands> wf::createBands(PoolGradOp op, ArrayRef<SymbolAttr> symbols) {
  if (!op.getIndices())
    return op.emitOpError(
        "must go through wf-expand-ops and wf-decompose first");
  return createWindowBands(op.getWindow(), op, op.getGradient(), symbols,
                           /*transposed=*/true);
}

template <>
Values wf::emitElements(Evaluator &evaluator, PadGradOp op,
                        ArrayRef<Point> points) {
  return sumTaps(evaluator, op, points, [&](Reads &reads) {
    return llvm::map_to_vector(reads, [&](ArrayRef<Read> taps) {
      return llvm::map_to_vector(taps, [&](const Read &read) {
        return evaluator.getKernel().emit(read.valid);
      });
    });
  });
}

template <>
FailureOr<Bands> wf::createBands(PadGradOp op, ArrayRef<SymbolAttr> symbols) {
  Bands bands;
  for (auto [axis, begin, end] :
       llvm::zip_equal(llvm::seq(getRank(op)), op.getBegin(), op.getEnd()))
    if (begin != 0 || end != 0)
      bands.push_back(
          {axis, createPaddingBand(BandSource(op, axis, op.getGradient(), axis,
                                              symbols, /*transposed=*/true),
                                   op.getMode(), begin, end)});
  return bands;
}

template <>
Values wf::emitElements(Evaluator &evaluator, Col2imOp op,
                        ArrayRef<Point> points) {
  return sumTaps(evaluator, op, points, [&](Reads &reads) {
    return llvm::map_to_vector(reads, [&](MutableArrayRef<Read> taps) {
      return llvm::map_to_vector(taps, [&](Read &read) {
        read.source.insert(read.source.begin() + op.getTapAxis(),
                           getTapNumber(read, op.getWindow()));
        return evaluator.getKernel().emit(read.valid);
      });
    });
  });
}

template <>
FailureOr<Bands> wf::createBands(Col2imOp op, ArrayRef<SymbolAttr> symbols) {
  return createWindowBands(op.getWindow(), op, op.getColumns(), symbols,
                           /*transposed=*/true, op.getTapAxis());
}

template <>
Values wf::emitElements(Evaluator &evaluator, Im2colOp op,
                        ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  Point size = toPoint(op.getWindow().getSize().asArrayRef());
  SmallVector<Point> sources(points);
  SmallVector<Condition> inside(points.size());
  for (auto [source, valid] : llvm::zip_equal(sources, inside)) {
    Point taps = delinearize(source[op.getTapAxis()], size);
    source.erase(source.begin() + op.getTapAxis());
    for (auto [along, number] :
         llvm::zip_equal(evaluator.getAnalysis().getBands(op), taps)) {
      Index &coordinate = source[along.axis];
      Tap tap = along.band->getTap(kernel, coordinate,
                                   evaluator.getStart(*along.band, coordinate),
                                   number);
      coordinate = tap.position;
      valid = valid && tap.valid;
    }
  }
  Values values = evaluator.evaluate(op.getInput(), sources);
  for (auto [value, valid] : llvm::zip_equal(values, inside))
    value = kernel.select(valid, value, kernel.zero(value.getType()));
  return values;
}

template <>
FailureOr<Bands> wf::createBands(Im2colOp op, ArrayRef<SymbolAttr> symbols) {
  return createWindowBands(op.getWindow(), op.getInput(), op, symbols,
                           /*transposed=*/false, op.getTapAxis());
}
