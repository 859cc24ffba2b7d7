//===- IndexBuilder.cpp - Turns indices into IR ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel/IndexBuilder.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::wf;

IndexBuilder::IndexBuilder(Location loc, Block *entry)
    : ImplicitLocOpBuilder(loc, entry, entry->end()), entry(entry) {}

Value IndexBuilder::constant(TypedAttr value) {
  Value &known = constants[value];
  if (!known) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    known = arith::ConstantOp::create(*this, value);
  }
  return known;
}

Value IndexBuilder::integer(Type type, int64_t value) {
  unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return constant(getIntegerAttr(type, APInt(64, value).trunc(width)));
}

Value IndexBuilder::real(Type type, double value) {
  return constant(getFloatAttr(type, value));
}

bool IndexBuilder::isVisible(Value value) const {
  return value &&
         value.getParentRegion()->isAncestor(getInsertionBlock()->getParent());
}

Value IndexBuilder::resize(Value value, Type type) {
  return getValueOrCreateCastToIndexLike(*this, getLoc(), type, value);
}

Type IndexBuilder::getTypeFor(std::initializer_list<Index> indices) {
  bool fits = narrows && llvm::all_of(indices, [](Index index) {
                return llvm::isInt<32>(index.getMin()) &&
                       llvm::isInt<32>(index.getMax());
              });
  return getIntegerType(fits ? 32 : 64);
}

Value IndexBuilder::emitAtom(const Atom *atom, Type type) {
  if (atom->kind == Atom::Kind::Opaque)
    return resize(atom->value, type);
  Type wide = getTypeFor({atom->lhs, atom->rhs, atom->min, atom->max});
  Value lhs = emit(atom->lhs, wide);
  // `wf-reduce-division` needs a divisor to be an argument as it stands.
  Value rhs = atom->rhs.isSymbolic() ? receive(atom->rhs) : Value();
  rhs = rhs ? resize(rhs, wide) : emit(atom->rhs, wide);
  auto apply = [&]() -> Value {
    switch (atom->kind) {
    case Atom::Kind::FloorDiv:
      return arith::DivUIOp::create(*this, lhs, rhs);
    case Atom::Kind::Mod:
      return arith::RemUIOp::create(*this, lhs, rhs);
    case Atom::Kind::Min:
      return arith::MinSIOp::create(*this, lhs, rhs);
    case Atom::Kind::Max:
      return arith::MaxSIOp::create(*this, lhs, rhs);
    default:
      return arith::MulIOp::create(*this, lhs, rhs);
    }
  };
  return resize(apply(), type);
}

Value IndexBuilder::emitSum(const Sum *sum) {
  if (Value known = sums.lookup(sum); isVisible(known))
    return known;
  // Sums share their prefixes, which are also what inner loops do not change.
  Type type = getTypeFor({Index(sum, 0)});
  ArrayRef<Term> terms = sum->terms;
  auto [atom, factor] = terms.back();
  IndexContext &context = *sum->context;
  Value value;
  if (terms.size() > 1) {
    Value prefix = emit(context.getSum(terms.drop_back()), type);
    value = arith::AddIOp::create(*this, prefix,
                                  emit(context.getSum(terms.back()), type));
  } else if (factor != 1) {
    Value bare = emit(context.getSum(Term{atom, 1}), type);
    value = arith::MulIOp::create(*this, bare, integer(type, factor));
  } else {
    value = atom->isSymbolic ? receive(Index(sum, 0)) : Value();
    value = value ? value : emitAtom(atom, type);
  }
  return sums[sum] = value;
}

Value IndexBuilder::emit(Index index, Type type) {
  if (index.isConstant())
    return integer(type, index.getOffset());
  Value value = resize(emitSum(index.getSum()), type);
  if (index.getOffset() == 0)
    return value;
  return arith::AddIOp::create(*this, value, integer(type, index.getOffset()));
}

Value IndexBuilder::emitAddress(Index address) {
  return emit(address, getIndexType());
}

void IndexBuilder::bind(Index opaque, Value value) {
  if (!opaque.isConstant())
    sums[opaque.getSum()] = value;
}

Value IndexBuilder::emitInequality(Index nonNegative) {
  // What is symbolic goes to the other side, as the constant does.
  const Sum *sum = nonNegative.getSum();
  Index varying =
      sum->context->getSum(llvm::filter_to_vector(sum->terms, [&](Term term) {
        return sum->isSymbolic || !term.atom->isSymbolic;
      }));
  Index limit = varying - nonNegative;
  // Comparing the negation saves an instruction in `x < n`.
  bool negate = varying.getSum()->terms.back().factor < 0;
  varying = varying * (negate ? -1 : 1);
  limit = limit * (negate ? -1 : 1);
  Type type = getTypeFor({varying, limit});
  Value value = emit(varying, type);
  return arith::CmpIOp::create(
      *this, negate ? arith::CmpIPredicate::sle : arith::CmpIPredicate::sge,
      value, emit(limit, type));
}

Value IndexBuilder::emit(const Condition &condition) {
  if (condition.always() || condition.never())
    return integer(getI1Type(), condition.always());
  Value all;
  for (Index bound : condition.getBounds()) {
    Value holds = bounds.lookup(bound);
    if (!isVisible(holds))
      holds = bounds[bound] = emitInequality(bound);
    all = all ? arith::AndIOp::create(*this, all, holds) : holds;
  }
  return all;
}

Value IndexBuilder::select(const Condition &condition, Value holds,
                           Value otherwise) {
  if (condition.always() || condition.never())
    return condition.always() ? holds : otherwise;
  return arith::SelectOp::create(*this, emit(condition), holds, otherwise);
}
