//===- Moments.cpp - Means and variances in one pass ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Welford's method updates a mean and a sum of squares with each tap, and never
// subtracts two large sums. A tap may itself be the moments of many elements,
// which is Chan's method.

#include "Ops/Scalars.h"
#include "Ops/Taps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::wf;

namespace {
/// The moments of the taps that one output has seen.
struct Running {
  static constexpr size_t kSize = 4;

  /// The first tap. The mean is counted from it, so that the small updates of a
  /// large mean are not rounded away.
  Value origin;
  Value mean;
  /// The sum of the squared distances from the mean.
  Value squares;
  Value count;

  static Running load(ArrayRef<Value> values, size_t output) {
    values = values.drop_front(output * kSize);
    return {values[0], values[1], values[2], values[3]};
  }
  void appendTo(Values &values) const {
    values.append({origin, mean, squares, count});
  }
};

/// What one tap adds. Without a variance it is a single element, and without a
/// count it weighs as much as every other tap.
struct Part {
  Value mean, variance, count;
};

class MomentsEmitter {
public:
  MomentsEmitter(KernelBuilder &kernel, Type type)
      : kernel(kernel), type(type), zero(kernel.real(type, 0)) {}

  /// `seen` taps come before this one. Those that are valid come first.
  void update(Running &running, Part part, Index seen,
              const Condition &valid) const;

  /// A lane may have no taps, and so a count of zero.
  Value invert(Value count) const {
    return invertCount(
        kernel, arith::MaximumFOp::create(kernel, count, kernel.real(type, 1)));
  }

private:
  Value subtract(Value lhs, Value rhs) const {
    return arith::SubFOp::create(kernel, lhs, rhs);
  }

  KernelBuilder &kernel;
  Type type;
  Value zero;
};
} // namespace

void MomentsEmitter::update(Running &running, Part part, Index seen,
                            const Condition &valid) const {
  running.origin = kernel.select(Condition::less(seen, 1) && valid, part.mean,
                                 running.origin);
  // A tap that is not valid stands at the mean, where it changes nothing.
  Value value =
      kernel.select(valid, subtract(part.mean, running.origin), running.mean);
  Value distance = subtract(value, running.mean);
  Value weighted = distance, share;
  if (part.count) {
    part.count = kernel.select(valid, part.count, zero);
    weighted = multiply(kernel, distance, part.count);
    running.count = add(kernel, running.count, part.count);
    share = invert(running.count);
  } else {
    Type integer = kernel.getIntegerType(seen.getMax() < INT32_MAX ? 32 : 64);
    Value count =
        arith::SIToFPOp::create(kernel, type, kernel.emit(seen + 1, integer));
    running.count = kernel.select(valid, count, running.count);
    share = invertCount(kernel, count);
  }
  running.mean = multiplyAdd(kernel, weighted, share, running.mean);
  running.squares = multiplyAdd(kernel, weighted, subtract(value, running.mean),
                                running.squares);
  if (!part.variance)
    return;
  Value variance = kernel.select(valid, part.variance, zero);
  running.squares =
      part.count ? multiplyAdd(kernel, variance, part.count, running.squares)
                 : add(kernel, variance, running.squares);
}

Values wf::emitMoments(Evaluator &evaluator, BandOp op,
                       ArrayRef<Point> points) {
  KernelBuilder &kernel = evaluator.getKernel();
  const Band &band = *evaluator.getAnalysis().getBands(op).front().band;
  Type type = getElementTypeOrSelf(op.getResult());
  if (band.getNumInputs() == 0)
    return Values(points.size() * op.getNumResults(), kernel.real(type, NAN));

  MomentsEmitter emitter(kernel, type);
  Values totals = foldTaps(
      evaluator, op, points,
      Values(points.size() * Running::kSize, kernel.real(type, 0)),
      [&](Reads &reads, const Values &before) {
        auto operands = llvm::map_to_vector(op->getOperands(), [&](Value each) {
          return reads.evaluate(evaluator, each);
        });
        Values after;
        for (size_t i = 0; i < points.size(); ++i) {
          Running running = Running::load(before, i);
          for (auto [tap, read] : llvm::enumerate(reads[i])) {
            auto get = [&](size_t operand) {
              return operand < operands.size() ? operands[operand][i][tap]
                                               : Value();
            };
            emitter.update(running, {get(0), get(1), get(2)},
                           floorDiv(read.taps[0].number, band.getNumLanes()),
                           read.valid);
          }
          running.appendTo(after);
        }
        return after;
      });

  Values results(3 * points.size());
  for (size_t i = 0; i < points.size(); ++i) {
    Running running = Running::load(totals, i);
    results[i] = add(kernel, running.origin, running.mean);
    results[points.size() + i] =
        multiply(kernel, running.squares, emitter.invert(running.count));
    results[2 * points.size() + i] = running.count;
  }
  results.truncate(op.getNumResults() * points.size());
  return results;
}
