//===- ExprTable.h - A module's table of expressions ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_EXPRTABLE_H
#define WARPFOLD_LIB_TARGET_EXPRTABLE_H

#include "runtime/Module_generated.h"

#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/Value.h"

#include <map>

namespace mlir::wf {

/// Appends integer arithmetic to `Module.exprs`, each distinct node once.
class ExprTable {
public:
  using Id = uint32_t;
  using Op = warpfold::format::ExprOp;

  explicit ExprTable(std::vector<warpfold::format::Expr> &nodes)
      : nodes(nodes) {}

  Id getConstant(int64_t value) { return intern(Op::Constant, 0, 0, value); }
  /// Adds the next symbol, and returns how many multiples it has.
  Id addSymbol(AffineExpr dimension, int64_t multipleOf);
  Id get(Op op, Id lhs, Id rhs);
  Id scale(Id id, int64_t factor) {
    return get(Op::Mul, id, getConstant(factor));
  }

  /// `expr` must have no dimensions.
  Id get(AffineExpr expr);

  /// `value` must have been defined.
  Id get(Value value) const { return values.at(value); }
  void define(Value value, Id id) { values[value] = id; }
  bool contains(Value value) const { return values.contains(value); }

  /// Defines the result of `op`, if it is arithmetic that the table can hold.
  /// Casts keep their value, so nothing may wrap. Nothing that is divided or
  /// read as unsigned may be negative, except by a floor or ceiling division.
  LogicalResult define(Operation *op);

  std::optional<int64_t> getValueIfConstant(Id id) const;

private:
  Id intern(Op op, Id lhs, Id rhs, int64_t value);
  LogicalResult defineFraction(Value result);

  std::vector<warpfold::format::Expr> &nodes;
  std::map<std::tuple<Op, Id, Id, int64_t>, Id> ids;
  DenseMap<Value, Id> values;
  DenseMap<AffineExpr, Id> dimensions;
  SmallVector<Id> multiples;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_EXPRTABLE_H
