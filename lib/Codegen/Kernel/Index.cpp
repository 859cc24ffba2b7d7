//===- Index.cpp - Integer expressions with known ranges ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel/Index.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::wf;
using llvm::divideFloorSigned;

//===----------------------------------------------------------------------===//
// Index and IndexContext
//===----------------------------------------------------------------------===//

int64_t Index::getMin() const { return offset + (sum ? sum->min : 0); }
int64_t Index::getMax() const { return offset + (sum ? sum->max : 0); }
bool Index::isSymbolic() const { return sum && sum->isSymbolic; }
int64_t Index::getStep() const { return sum ? sum->divisor : 0; }
int64_t Index::getDivisor() const { return std::gcd(getStep(), offset); }

bool Index::operator<(const Index &other) const {
  return std::pair(sum ? sum->id : 0, offset) <
         std::pair(other.sum ? other.sum->id : 0, other.offset);
}

/// Bounds forget that their factors depend on each other, so a product of them
/// can overflow, though no tensor has an index anywhere near that size.
static int64_t multiplyBounds(int64_t lhs, int64_t rhs) {
  constexpr int64_t kLargestIndex = int64_t(1) << 54;
  int64_t product = 0;
  if (llvm::MulOverflow(lhs, rhs, product))
    return (lhs < 0) == (rhs < 0) ? kLargestIndex : -kLargestIndex;
  return std::clamp(product, -kLargestIndex, kLargestIndex);
}

Index IndexContext::addAtom(Atom atom) {
  if (atom.min >= atom.max)
    return atom.min;
  atom.id = atoms.size();
  return getSum(Term{&atoms.emplace_back(atom), 1});
}

Index IndexContext::getOpaque(Value value, int64_t min, int64_t max) {
  auto [entry, isNew] =
      opaqueAtoms.try_emplace({value.getAsOpaquePointer(), min, max});
  if (isNew)
    entry->second = addAtom({Atom::Kind::Opaque, {}, {}, value, min, max});
  return entry->second;
}

Index IndexContext::getOpaqueBelow(Value value, Index limit) {
  return addAtom({Atom::Kind::Opaque,
                  {},
                  {},
                  value,
                  0,
                  limit.getMax() - 1,
                  /*isSymbolic=*/false,
                  limit});
}

Index IndexContext::getSymbol(Value value, int64_t min, int64_t max) {
  return addAtom(
      {Atom::Kind::Opaque, {}, {}, value, min, max, /*isSymbolic=*/true});
}

static bool isUniform(Index index) {
  return index.isConstant() || index.isSymbolic();
}

Index IndexContext::getAtom(Atom::Kind kind, Index lhs, Index rhs, int64_t min,
                            int64_t max) {
  auto [entry, isNew] = derivedAtoms.try_emplace({kind, lhs, rhs});
  if (isNew)
    entry->second = addAtom(
        {kind, lhs, rhs, {}, min, max, isUniform(lhs) && isUniform(rhs)});
  return entry->second;
}

Index IndexContext::getSum(ArrayRef<Term> terms, int64_t offset) {
  if (terms.empty())
    return offset;
  auto [entry, isNew] = sums.try_emplace(llvm::map_to_vector<4>(
      terms, [](Term term) { return std::pair(term.atom->id, term.factor); }));
  Sum &sum = entry->second;
  if (isNew) {
    sum.terms.assign(terms);
    sum.id = sums.size();
    sum.context = this;
    for (auto [atom, factor] : terms) {
      sum.min += multiplyBounds(factor, factor > 0 ? atom->min : atom->max);
      sum.max += multiplyBounds(factor, factor > 0 ? atom->max : atom->min);
      sum.divisor = std::gcd(sum.divisor, factor);
      sum.isSymbolic &= atom->isSymbolic;
    }
  }
  return {&sum, offset};
}

static IndexContext &getContext(Index lhs, Index rhs = {}) {
  return *(lhs.isConstant() ? rhs : lhs).getSum()->context;
}

static ArrayRef<Term> getTerms(Index index) {
  return index.isConstant() ? ArrayRef<Term>() : index.getSum()->terms;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

Index wf::operator+(Index lhs, Index rhs) {
  int64_t offset = lhs.getOffset() + rhs.getOffset();
  if (lhs.isConstant() || rhs.isConstant())
    return {(lhs.isConstant() ? rhs : lhs).getSum(), offset};
  SmallVector<Term, 8> terms(getTerms(lhs));
  for (Term term : getTerms(rhs)) {
    auto *place = llvm::partition_point(
        terms, [&](Term other) { return other.atom->id < term.atom->id; });
    if (place == terms.end() || place->atom != term.atom)
      terms.insert(place, term);
    else if ((place->factor += term.factor) == 0)
      terms.erase(place);
  }
  return getContext(lhs).getSum(terms, offset);
}

Index wf::operator-(Index lhs, Index rhs) { return lhs + rhs * -1; }

/// Multiplies by `numerator / denominator`, which must leave whole factors.
static Index scale(Index index, int64_t numerator, int64_t denominator = 1) {
  int64_t offset = index.getOffset() / denominator * numerator;
  if (index.isConstant() || numerator == 0)
    return offset;
  if (numerator == denominator)
    return index;
  SmallVector<Term, 8> terms(getTerms(index));
  for (Term &term : terms)
    term.factor = term.factor / denominator * numerator;
  return getContext(index).getSum(terms, offset);
}

/// Returns the atom that `index` is, or null.
static const Atom *getLoneAtom(Index index, Atom::Kind kind) {
  ArrayRef<Term> terms = getTerms(index);
  return terms.size() == 1 && terms[0].factor == 1 && index.getOffset() == 0 &&
                 terms[0].atom->kind == kind
             ? terms[0].atom
             : nullptr;
}

static Index getProductAtom(Index lhs, Index rhs) {
  auto [min, max] = std::minmax({multiplyBounds(lhs.getMin(), rhs.getMin()),
                                 multiplyBounds(lhs.getMin(), rhs.getMax()),
                                 multiplyBounds(lhs.getMax(), rhs.getMin()),
                                 multiplyBounds(lhs.getMax(), rhs.getMax())});
  return getContext(lhs, rhs).getAtom(Atom::Kind::Product, lhs, rhs, min, max);
}

/// Sorts the factors, so that equal strides and sizes are the same index.
static Index multiplySymbolic(Index lhs, Index rhs) {
  SmallVector<Index> factors;
  for (Index rest : {lhs, rhs}) {
    while (const Atom *atom = getLoneAtom(rest, Atom::Kind::Product)) {
      factors.push_back(atom->rhs);
      rest = atom->lhs;
    }
    factors.push_back(rest);
  }
  llvm::sort(factors);
  return llvm::accumulate(llvm::drop_begin(factors), factors.front(),
                          getProductAtom);
}

Index wf::operator*(Index lhs, Index rhs) {
  if (rhs < lhs)
    std::swap(lhs, rhs);
  if (lhs.isConstant())
    return scale(rhs, lhs.getOffset());
  // Constant factors stay outside the atom, where alignment can see them.
  int64_t lhsDivisor = lhs.getDivisor();
  int64_t rhsDivisor = rhs.getDivisor();
  lhs = scale(lhs, 1, lhsDivisor);
  rhs = scale(rhs, 1, rhsDivisor);
  return scale(lhs.isSymbolic() && rhs.isSymbolic() ? multiplySymbolic(lhs, rhs)
                                                    : getProductAtom(lhs, rhs),
               lhsDivisor * rhsDivisor);
}

namespace {
struct Division {
  Index quotient, remainder;
};
} // namespace

/// Takes every whole multiple of `divisor` out of `dividend`. What remains has
/// its least value in [0, divisor).
static Division takeMultiples(Index dividend, int64_t divisor) {
  Division result = {0, dividend};
  if (!dividend.isConstant()) {
    SmallVector<Term, 8> whole;
    SmallVector<Term, 8> rest;
    for (auto [atom, factor] : getTerms(dividend)) {
      if (factor % divisor == 0)
        whole.push_back({atom, factor / divisor});
      else
        rest.push_back({atom, factor});
    }
    IndexContext &context = getContext(dividend);
    result = {context.getSum(whole),
              context.getSum(rest, dividend.getOffset())};
  }
  int64_t carried = divideFloorSigned(result.remainder.getMin(), divisor);
  return {result.quotient + carried, result.remainder - carried * divisor};
}

static Division divide(Index dividend, int64_t divisor) {
  auto [quotient, rest] = takeMultiples(dividend, divisor);
  if (rest.getMax() < divisor)
    return {quotient, rest};

  // Low digits that cannot carry need not take part: (8q + 3) / 24 is q / 3.
  for (Term term : getTerms(rest)) {
    int64_t radix = std::gcd(term.factor, divisor);
    if (radix == 1)
      continue;
    auto [high, low] = takeMultiples(rest, radix);
    if (low.getMax() >= radix)
      continue;
    Division inner = divide(high, divisor / radix);
    return {quotient + inner.quotient, inner.remainder * radix + low};
  }

  IndexContext &context = getContext(rest);
  return {quotient + context.getAtom(Atom::Kind::FloorDiv, rest, divisor, 0,
                                     rest.getMax() / divisor),
          context.getAtom(Atom::Kind::Mod, rest, divisor, 0, divisor - 1)};
}

static Division divide(Index dividend, Index divisor) {
  if (divisor.isConstant())
    return divide(dividend, std::max<int64_t>(divisor.getOffset(), 1));
  // A symbolic extent may be zero, but then nothing valid depends on it.
  divisor = maximum(divisor, 1);
  dividend = maximum(dividend, 0);
  IndexContext &context = getContext(dividend, divisor);
  return {context.getAtom(Atom::Kind::FloorDiv, dividend, divisor, 0,
                          dividend.getMax() / divisor.getMin()),
          context.getAtom(Atom::Kind::Mod, dividend, divisor, 0,
                          std::min(dividend.getMax(), divisor.getMax() - 1))};
}

Index wf::floorDiv(Index dividend, Index divisor) {
  return divide(dividend, divisor).quotient;
}

Index wf::mod(Index dividend, Index divisor) {
  return divide(dividend, divisor).remainder;
}

Index wf::ceilDiv(Index dividend, Index divisor) {
  return floorDiv(dividend + divisor - 1, divisor);
}

static Index getExtremum(Atom::Kind kind, Index lhs, Index rhs) {
  bool isMin = kind == Atom::Kind::Min;
  Index difference = lhs - rhs;
  if (difference.getMax() <= 0)
    return isMin ? lhs : rhs;
  if (difference.getMin() >= 0)
    return isMin ? rhs : lhs;
  int64_t divisor = std::gcd(lhs.getDivisor(), rhs.getDivisor());
  lhs = scale(lhs, 1, divisor);
  rhs = scale(rhs, 1, divisor);
  auto pick = [&](int64_t a, int64_t b) { return isMin == (a < b) ? a : b; };
  return getContext(lhs, rhs).getAtom(kind, lhs, rhs,
                                      pick(lhs.getMin(), rhs.getMin()),
                                      pick(lhs.getMax(), rhs.getMax())) *
         divisor;
}

Index wf::minimum(Index lhs, Index rhs) {
  return getExtremum(Atom::Kind::Min, lhs, rhs);
}

Index wf::maximum(Index lhs, Index rhs) {
  return getExtremum(Atom::Kind::Max, lhs, rhs);
}

static bool isAtomBelow(const Atom &atom, Index bound) {
  constexpr double kLargestProduct = 0x1p60;
  switch (atom.kind) {
  case Atom::Kind::Opaque:
    return atom.limit && (bound - *atom.limit).getMin() >= 0;
  case Atom::Kind::Mod:
    return (bound - atom.rhs).getMin() >= 0;
  case Atom::Kind::FloorDiv:
    return bound.getMin() >= 0 &&
           double(bound.getMax()) * double(atom.rhs.getMax()) <
               kLargestProduct &&
           isBelow(atom.lhs, bound * atom.rhs);
  case Atom::Kind::Min:
    return isBelow(atom.lhs, bound) || isBelow(atom.rhs, bound);
  case Atom::Kind::Max:
    return isBelow(atom.lhs, bound) && isBelow(atom.rhs, bound);
  case Atom::Kind::Product:
    return false;
  }
  llvm_unreachable("unknown atom");
}

bool wf::isBelow(Index index, Index bound) {
  if ((bound - index).getMin() > 0)
    return true;
  if (!bound.isSymbolic() || isUniform(index))
    return false;
  // The term that reaches furthest must fit in what the others leave.
  auto [atom, factor] = *llvm::max_element(getTerms(index), [](Term a, Term b) {
    return multiplyBounds(a.factor, a.atom->max) <
           multiplyBounds(b.factor, b.atom->max);
  });
  Index rest = index - getContext(index).getSum(Term{atom, factor});
  return factor > 0 &&
         isAtomBelow(*atom, ceilDiv(bound - rest.getMax(), factor));
}

Index wf::confine(Index index, Index extent) {
  if (extent == 1)
    return 0;
  if (Condition::within(index, extent).always())
    return index;
  int64_t group = std::gcd(index.getStep(), extent.getDivisor());
  auto [which, lane] = divide(index, group);
  return maximum(minimum(which, scale(extent, 1, group) - 1), 0) * group + lane;
}

//===----------------------------------------------------------------------===//
// Points
//===----------------------------------------------------------------------===//

Index wf::product(ArrayRef<Index> extents) {
  return llvm::accumulate(extents, Index(1), std::multiplies<>());
}

Point wf::getRowMajorStrides(ArrayRef<Index> extents) {
  Point strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * extents[axis];
  return strides;
}

/// Replaces one `x % d + x / d * d` by `x`.
static std::optional<Index> rejoinDivision(Index index) {
  for (auto [atom, factor] : getTerms(index)) {
    if (atom->kind != Atom::Kind::Mod || !atom->rhs.isConstant())
      continue;
    auto [quotient, remainder] = divide(atom->lhs, atom->rhs);
    Index parts = (quotient * atom->rhs + remainder) * factor;
    Index others = index - parts;
    if (getTerms(others).size() + 2 == getTerms(index).size())
      return others + atom->lhs * factor;
  }
  return std::nullopt;
}

/// Does the same for neighbouring coordinates, where symbolic strides would
/// hide them in products.
static void rejoinCoordinates(MutableArrayRef<Index> point,
                              ArrayRef<Index> strides) {
  size_t outer = 0;
  for (size_t inner = 1; inner < point.size(); ++inner) {
    if (point[inner] == 0)
      continue;
    const Atom *remainder = getLoneAtom(point[inner], Atom::Kind::Mod);
    if (remainder && strides[outer].isSymbolic() &&
        strides[outer] == strides[inner] * remainder->rhs &&
        point[outer] == floorDiv(remainder->lhs, remainder->rhs)) {
      point[outer] = 0;
      point[inner] = remainder->lhs;
    }
    outer = inner;
  }
}

Index wf::linearize(ArrayRef<Index> coordinates, ArrayRef<Index> strides) {
  Point point(coordinates);
  rejoinCoordinates(point, strides);
  Index position;
  for (auto [coordinate, stride] : llvm::zip_equal(point, strides))
    position = position + coordinate * stride;
  while (std::optional<Index> simpler = rejoinDivision(position))
    position = *simpler;
  return position;
}

Point wf::delinearize(Index position, ArrayRef<Index> extents) {
  Point point(extents.size());
  const auto *outermost =
      llvm::find_if(extents, [](Index extent) { return extent != 1; });
  for (size_t axis = extents.size(); axis-- > 0;) {
    if (&extents[axis] == outermost) {
      point[axis] = position;
      break;
    }
    Division division = divide(position, extents[axis]);
    point[axis] = division.remainder;
    position = division.quotient;
  }
  return point;
}

SmallVector<Point> wf::listPoints(ArrayRef<Index> corner,
                                  ArrayRef<int64_t> extents) {
  Point counts = toPoint(extents);
  SmallVector<Point> points;
  for (int64_t i = 0, e = llvm::product_of(extents); i < e; ++i) {
    Point &point = points.emplace_back(delinearize(i, counts));
    for (auto [coordinate, origin] : llvm::zip_equal(point, corner))
      coordinate = coordinate + origin;
  }
  return points;
}

//===----------------------------------------------------------------------===//
// Condition
//===----------------------------------------------------------------------===//

Condition Condition::less(Index lhs, Index rhs) {
  Index slack = rhs - lhs - 1;
  Condition result;
  // Dividing by the step gives all the lanes of a vector the same condition.
  if (slack.getMax() < 0)
    result.nonNegative = {-1};
  else if (slack.getMin() < 0 && !(rhs.isSymbolic() && isBelow(lhs, rhs)))
    result.nonNegative = {floorDiv(slack, slack.getStep())};
  return result;
}

Condition Condition::within(Index index, Index extent) {
  return less(-1, index) && less(index, extent);
}

Condition Condition::within(ArrayRef<Index> point, ArrayRef<Index> extents) {
  Condition result;
  for (auto [coordinate, extent] : llvm::zip_equal(point, extents))
    result = result && within(coordinate, extent);
  return result;
}

Condition Condition::operator&&(const Condition &other) const {
  Condition result = *this;
  SmallVectorImpl<Index> &bounds = result.nonNegative;
  bounds.append(other.nonNegative);
  // Of bounds on one sum, the first in this order implies the others.
  llvm::sort(bounds);
  bounds.erase(llvm::unique(bounds,
                            [](Index lhs, Index rhs) {
                              return lhs.getSum() == rhs.getSum();
                            }),
               bounds.end());
  return result;
}
