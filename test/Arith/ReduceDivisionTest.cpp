//===- ReduceDivisionTest.cpp - Runs what the pass emits ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Arith/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/TypeSwitch.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

using namespace mlir;

namespace {

/// Holds every signed or unsigned operand exactly.
using Number = __int128;
using Numbers = std::vector<Number>;
/// The bits of a value, for each numerator under test.
using Lanes = std::vector<uint64_t>;

struct Kind {
  const char *name;
  bool isSigned;
  Number (*define)(Number n, Number d);
};

Number truncate(Number n, Number d) { return d == 0 ? 0 : n / d; }
Number remainder(Number n, Number d) { return n - truncate(n, d) * d; }
Number floor(Number n, Number d) {
  return d == 0 ? 0 : n / d - (n % d != 0 && (n < 0) != (d < 0));
}
Number ceil(Number n, Number d) { return -floor(-n, d); }

const Kind kKinds[] = {{"divui", false, truncate}, {"remui", false, remainder},
                       {"ceildivui", false, ceil}, {"divsi", true, truncate},
                       {"remsi", true, remainder}, {"floordivsi", true, floor},
                       {"ceildivsi", true, ceil}};

unsigned getWidth(Type type) {
  return ConstantIntRanges::getStorageBitwidth(type);
}

/// Computes the result of one op that the pass may emit, and rejects any other.
Lanes run(Operation *op, const Lanes &lhs, const Lanes &rhs,
          const Lanes &third) {
  using namespace arith;
  using U = uint64_t;
  unsigned width = getWidth(op->getOperand(0).getType());
  U mask = llvm::maskTrailingOnes<U>(getWidth(op->getResult(0).getType()));
  auto s = [width](U bits) { return llvm::SignExtend64(bits, width); };
  Lanes result(lhs.size());
  auto each = [&](auto f) {
    const U *a = lhs.data(), *b = rhs.data();
    U *out = result.data();
    for (size_t i = 0, e = result.size(); i < e; ++i)
      out[i] = static_cast<U>(f(a[i], b[i])) & mask;
  };
  // Arithmetic must keep the promises in its overflow flags.
  auto flagged = [&](auto op, auto f) {
    bool nuw = op.hasNoUnsignedWrap(), nsw = op.hasNoSignedWrap();
    each([&](U a, U b) {
      U bits = f(a, b) & mask;
      if ((nuw && f(static_cast<unsigned __int128>(a), b) != bits) ||
          (nsw && f(Number(s(a)), s(b)) != s(bits)))
        ADD_FAILURE() << "poison from " << a << " and " << b;
      return bits;
    });
  };
  TypeSwitch<Operation *>(op)
      .Case([&](AddIOp op) { flagged(op, std::plus()); })
      .Case([&](SubIOp op) { flagged(op, std::minus()); })
      .Case([&](MulIOp op) { flagged(op, std::multiplies()); })
      .Case([&](AndIOp) { each(std::bit_and()); })
      .Case([&](XOrIOp) { each(std::bit_xor()); })
      .Case([&](ShRUIOp) { each([](U a, U b) { return a >> b; }); })
      .Case([&](ShRSIOp) { each([&](U a, U b) { return s(a) >> b; }); })
      .Case([&](MinUIOp) { each([](U a, U b) { return a < b ? a : b; }); })
      .Case([&](MulUIExtendedOp) {
        each([&](unsigned __int128 a, U b) { return a * b >> width; });
      })
      .Case([&](MulSIExtendedOp) {
        each([&](U a, U b) { return Number(s(a)) * s(b) >> width; });
      })
      .Case<TruncIOp, ExtUIOp, IndexCastUIOp>(
          [&](auto) { each([](U a, U) { return a; }); })
      .Case<ExtSIOp, IndexCastOp>(
          [&](auto) { each([&](U a, U) { return s(a); }); })
      .Case([&](CmpIOp op) {
        if (op.getPredicate() == CmpIPredicate::ne)
          return each(std::not_equal_to());
        EXPECT_EQ(op.getPredicate(), CmpIPredicate::uge);
        each(std::greater_equal());
      })
      .Case([&](SelectOp) {
        for (size_t i = 0; i < result.size(); ++i)
          result[i] = lhs[i] ? rhs[i] : third[i];
      })
      .Default([](Operation *op) {
        ADD_FAILURE() << op->getName().getStringRef().str() << " is left";
      });
  return result;
}

/// Runs the ops that lead from the `known` values to `output`.
const Lanes &evaluate(Value output, std::map<void *, Lanes> &known,
                      size_t count) {
  auto [entry, isNew] = known.try_emplace(output.getAsOpaquePointer());
  if (!isNew)
    return entry->second;
  Operation *op = output.getDefiningOp();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return entry->second = Lanes(count, cast<IntegerAttr>(constant.getValue())
                                            .getValue()
                                            .getZExtValue());
  auto operand = [&](unsigned i) -> const Lanes & {
    return evaluate(op->getOperand(i % op->getNumOperands()), known, count);
  };
  return entry->second = run(op, operand(0), operand(1), operand(2));
}

Numbers allOf(Number min, Number max) {
  Numbers numbers;
  for (Number n = min; n <= max; ++n)
    numbers.push_back(n);
  return numbers;
}

class ReduceDivision : public testing::TestWithParam<Kind> {
protected:
  ReduceDivision() {
    context.loadDialect<arith::ArithDialect, func::FuncDialect>();
  }

  Number lowest(unsigned width) const {
    return GetParam().isSigned ? -(Number(1) << (width - 1)) : 0;
  }
  Number highest(unsigned width) const {
    return lowest(width) + (Number(1) << width) - 1;
  }

  /// Returns those of 0, 7, 2^k, 2^k +- 1 and their negatives that fit, and
  /// random numbers of every length.
  Numbers edges(unsigned width, unsigned everyNthPower = 1) {
    Numbers numbers = {0, 7, -7, lowest(width), highest(width)};
    for (int k = width; k >= 0; k -= everyNthPower)
      for (Number power = Number(1) << k;
           Number n : {power - 1, power, power + 1, random() % power})
        numbers.insert(numbers.end(), {n, -n});
    std::erase_if(numbers, [&](Number n) {
      return n < lowest(width) || n > highest(width);
    });
    llvm::sort(numbers);
    numbers.erase(llvm::unique(numbers), numbers.end());
    return numbers;
  }

  /// Reduces the division of a number in `[min, max]` by each of `divisors`,
  /// and runs it on those numerators from `choose` that lie in the range.
  void check(Type type, Number min, Number max, const Numbers &divisors,
             function_ref<Numbers(Number)> choose) {
    const Kind &kind = GetParam();
    uint64_t mask = llvm::maskTrailingOnes<uint64_t>(getWidth(type));
    ImplicitLocOpBuilder b(UnknownLoc::get(&context), &context);
    OwningOpRef<func::FuncOp> function = func::FuncOp::create(
        b, "f",
        b.getFunctionType(type, SmallVector<Type>(divisors.size(), type)));
    b.setInsertionPointToStart(function->addEntryBlock());
    auto apply = [&](const Twine &name, Value lhs, Number rhs) {
      Value constant = arith::ConstantOp::create(
          b, b.getIntegerAttr(type, APInt(getWidth(type), rhs & mask)));
      return b
          .create(b.getLoc(), b.getStringAttr("arith." + name), {lhs, constant},
                  type)
          ->getResult(0);
    };
    Value bounded = function->getArgument(0);
    bounded = apply(kind.isSigned ? "maxsi" : "maxui", bounded, min);
    bounded = apply(kind.isSigned ? "minsi" : "minui", bounded, max);
    auto results = func::ReturnOp::create(
        b, llvm::map_to_vector(divisors, [&](Number d) -> Value {
          return apply(kind.name, bounded, d);
        }));

    auto passes = PassManager::on<func::FuncOp>(&context);
    passes.addPass(wf::createReduceDivisionPass());
    ASSERT_TRUE(succeeded(passes.run(*function)));

    for (auto [d, result] : llvm::zip_equal(divisors, results.getOperands())) {
      Numbers numerators = choose(d);
      std::erase_if(numerators, [&](Number n) { return n < min || n > max; });
      std::map<void *, Lanes> known;
      for (Lanes &input = known[bounded.getAsOpaquePointer()];
           Number n : numerators)
        input.push_back(n & mask);
      const Lanes &actual = evaluate(result, known, numerators.size());
      for (size_t i = 0; i < actual.size(); ++i)
        if (actual[i] != (kind.define(numerators[i], d) & mask))
          FAIL() << testing::PrintToString(Numbers{numerators[i], d, min, max})
                 << " (numerator, divisor, min, max) at " << getWidth(type)
                 << " bits gave " << actual[i];
    }
  }

  /// Tries the ends of the range, and both sides of the first, the last and
  /// some random multiples of each divisor.
  void checkEdges(Type type, Number min, Number max, const Numbers &divisors) {
    check(type, min, max, divisors, [&](Number d) {
      Numbers numerators = {min, max};
      for (Number near :
           {min, max, Number(0), min + random() % (max - min + 1)})
        for (int step : {-1, 0, 1})
          for (int offset : {-1, 0, 1})
            numerators.push_back((truncate(near, d) + step) * d + offset);
      return numerators;
    });
  }

  Type integer(unsigned width) { return IntegerType::get(&context, width); }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  std::mt19937_64 random;
};

TEST_P(ReduceDivision, EveryRangeOfNarrowTypes) {
  for (unsigned width : {1, 2, 4})
    for (Numbers all = allOf(lowest(width), highest(width)); Number min : all)
      for (Number max : allOf(min, all.back()))
        check(integer(width), min, max, all, [&](Number) { return all; });
}

TEST_P(ReduceDivision, Every8BitPair) {
  Numbers all = allOf(lowest(8), highest(8));
  check(integer(8), all.front(), all.back(), all, [&](Number) { return all; });
}

TEST_P(ReduceDivision, Every16BitNumerator) {
  Numbers all = allOf(lowest(16), highest(16));
  check(integer(16), all.front(), all.back(), edges(16, 2),
        [&](Number) { return all; });
}

TEST_P(ReduceDivision, SmallDivisorsAtEveryStep) {
  Number min = lowest(16), max = highest(16);
  check(integer(32), min, max, allOf(min / 64, 1024), [&](Number d) {
    Numbers numerators = {min, max};
    Number step = std::max<Number>({d, -d, 1});
    for (Number n = min / step * step; n <= max; n += step)
      numerators.insert(numerators.end(), {n - 1, n, n + 1});
    return numerators;
  });
}

TEST_P(ReduceDivision, EdgesOf32And64Bits) {
  for (Type type : {integer(32), integer(64), Type(IndexType::get(&context))}) {
    unsigned width = getWidth(type);
    Numbers divisors = edges(width);
    checkEdges(type, lowest(width), highest(width), divisors);
    checkEdges(type, lowest(width) + 1, highest(width) - 1, divisors);
    for (unsigned bits : {10U, 31U, 32U, width - 1})
      for (Number bound : {(Number(1) << bits) - 1, Number(1) << bits}) {
        Number max = std::min(bound, highest(width));
        checkEdges(type, 0, max, divisors);
        if (GetParam().isSigned)
          checkEdges(type, std::max(-bound - 1, lowest(width)), max, divisors);
      }
  }
}

TEST_P(ReduceDivision, RandomRanges) {
  for (unsigned width : {24, 32, 48, 64}) {
    Numbers bounds = edges(width);
    for (int i = 0; i < 20; ++i) {
      auto [min, max] = std::minmax(bounds[random() % bounds.size()],
                                    bounds[random() % bounds.size()]);
      checkEdges(integer(width), min, max, edges(width, 4));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Arith, ReduceDivision, testing::ValuesIn(kKinds),
                         [](const auto &info) { return info.param.name; });

} // namespace
