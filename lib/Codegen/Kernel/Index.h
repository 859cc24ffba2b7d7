//===- Index.h - Integer expressions with known ranges --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_KERNEL_INDEX_H
#define WARPFOLD_LIB_CODEGEN_KERNEL_INDEX_H

// Emitters compute addresses in this algebra and not in IR. It folds what the
// ranges decide, shows which addresses are adjacent and aligned, and so lets
// one emitter serve constant and symbolic extents.

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"

#include <deque>
#include <map>
#include <optional>

namespace mlir::wf {

class IndexContext;
struct Sum;

/// A constant plus a weighted sum of atoms. Sums are uniqued, so an index is
/// cheap to copy and compare.
class Index {
public:
  Index(int64_t constant = 0) : offset(constant) {}
  Index(const Sum *sum, int64_t offset) : sum(sum), offset(offset) {}

  /// Returns the part that varies, or null.
  const Sum *getSum() const { return sum; }
  int64_t getOffset() const { return offset; }
  bool isConstant() const { return !sum; }
  /// Says whether it varies, but only with the symbols of the graph.
  bool isSymbolic() const;

  int64_t getMin() const;
  int64_t getMax() const;

  /// Returns the largest known divisor of the part that varies, or 0.
  int64_t getStep() const;
  /// Returns the largest known divisor, which is 0 for zero itself.
  int64_t getDivisor() const;

  bool operator==(const Index &) const = default;
  /// An arbitrary order that is the same on every run, in which indices that
  /// differ by a constant ascend.
  bool operator<(const Index &other) const;

private:
  const Sum *sum = nullptr;
  int64_t offset = 0;
};

/// An index that is not a sum of others.
struct Atom {
  enum class Kind : uint8_t { Opaque, FloorDiv, Mod, Min, Max, Product };

  Kind kind;
  /// Never negative for a division.
  Index lhs, rhs;
  /// What an opaque atom stands for.
  Value value;
  int64_t min, max;
  bool isSymbolic = false;
  /// A symbolic extent that an opaque atom is known to stay below.
  std::optional<Index> limit = std::nullopt;
  unsigned id = 0;
};

struct Term {
  const Atom *atom;
  int64_t factor;
};

struct Sum {
  /// In the order in which their atoms were made, so outer loops come first.
  SmallVector<Term, 4> terms;
  int64_t min = 0, max = 0, divisor = 0;
  bool isSymbolic = true;
  unsigned id = 0;
  IndexContext *context = nullptr;
};

/// Owns atoms and sums.
class IndexContext {
public:
  /// Wraps an integer value that lies in [min, max].
  Index getOpaque(Value value, int64_t min, int64_t max);
  /// Wraps one that lies in [0, limit).
  Index getOpaqueBelow(Value value, Index limit);
  /// Wraps a value of the host function, which is the same for all threads.
  Index getSymbol(Value value, int64_t min, int64_t max);
  Index getAtom(Atom::Kind kind, Index lhs, Index rhs, int64_t min,
                int64_t max);
  Index getSum(ArrayRef<Term> terms, int64_t offset = 0);

private:
  Index addAtom(Atom atom);

  std::deque<Atom> atoms;
  std::map<std::tuple<void *, int64_t, int64_t>, Index> opaqueAtoms;
  std::map<std::tuple<Atom::Kind, Index, Index>, Index> derivedAtoms;
  std::map<SmallVector<std::pair<unsigned, int64_t>, 4>, Sum> sums;
};

Index operator+(Index lhs, Index rhs);
Index operator-(Index lhs, Index rhs);
Index operator*(Index lhs, Index rhs);

/// These round down, and need a positive divisor.
Index floorDiv(Index dividend, Index divisor);
Index mod(Index dividend, Index divisor);
Index ceilDiv(Index dividend, Index divisor);

Index minimum(Index lhs, Index rhs);
Index maximum(Index lhs, Index rhs);

/// Says whether `index < bound` follows from their ranges, or from how `index`
/// was made out of a symbolic extent.
bool isBelow(Index index, Index bound);

/// Returns `index` if it is in [0, extent), and otherwise some index that is.
/// Aligned neighbours stay neighbours, so that they still load as a vector.
Index confine(Index index, Index extent);

/// The coordinates of an element, or the extents or strides of a tensor.
using Point = SmallVector<Index, 6>;

inline Point toPoint(ArrayRef<int64_t> constants) {
  return {constants.begin(), constants.end()};
}

Index product(ArrayRef<Index> extents);
Point getRowMajorStrides(ArrayRef<Index> extents);

/// Returns the dot product, undoing any `delinearize` that it can.
Index linearize(ArrayRef<Index> coordinates, ArrayRef<Index> strides);

/// Returns row-major coordinates. The first one is not wrapped.
Point delinearize(Index position, ArrayRef<Index> extents);

/// Returns the points of a box, in row-major order.
SmallVector<Point> listPoints(ArrayRef<Index> corner,
                              ArrayRef<int64_t> extents);

/// A conjunction of inequalities, less those that ranges decide.
class Condition {
public:
  /// Makes a condition that always holds.
  Condition() = default;

  static Condition less(Index lhs, Index rhs);
  /// 0 <= index < extent.
  static Condition within(Index index, Index extent);
  static Condition within(ArrayRef<Index> point, ArrayRef<Index> extents);

  bool always() const { return nonNegative.empty(); }
  bool never() const { return !always() && nonNegative.front().isConstant(); }

  /// The condition holds when none of these is negative.
  ArrayRef<Index> getBounds() const { return nonNegative; }

  Condition operator&&(const Condition &other) const;
  bool operator==(const Condition &) const = default;

private:
  SmallVector<Index, 2> nonNegative;
};

} // namespace mlir::wf

template <>
struct llvm::DenseMapInfo<mlir::wf::Index> {
  using Index = mlir::wf::Index;
  static Index getEmptyKey() { return INT64_MIN; }
  static Index getTombstoneKey() { return INT64_MIN + 1; }
  static unsigned getHashValue(Index index) {
    return hash_combine(index.getSum(), index.getOffset());
  }
  static bool isEqual(Index lhs, Index rhs) { return lhs == rhs; }
};

#endif // WARPFOLD_LIB_CODEGEN_KERNEL_INDEX_H
