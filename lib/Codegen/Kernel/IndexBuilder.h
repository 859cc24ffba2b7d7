//===- IndexBuilder.h - Turns indices into IR -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_KERNEL_INDEXBUILDER_H
#define WARPFOLD_LIB_CODEGEN_KERNEL_INDEXBUILDER_H

#include "Kernel/Index.h"

#include "mlir/IR/Builders.h"

namespace mlir::wf {

/// Emits indices and conditions as `arith` ops, each once and in 32 bits where
/// its range allows. It only ever appends to a block.
class IndexBuilder : public ImplicitLocOpBuilder {
public:
  /// Constants go to the start of `entry`.
  IndexBuilder(Location loc, Block *entry);
  virtual ~IndexBuilder() = default;

  Value constant(TypedAttr value);
  Value zero(Type type) { return constant(getZeroAttr(type)); }
  Value integer(Type type, int64_t value);
  Value real(Type type, double value);

  Value emit(Index index, Type type);
  Value emit(const Condition &condition);
  Value select(const Condition &condition, Value holds, Value otherwise);

  /// Emits an `index` whose constant part can fold into a memory instruction.
  Value emitAddress(Index address);

  /// Makes an opaque index stand for `value`.
  void bind(Index opaque, Value value);

  /// Makes all arithmetic 64 bits wide.
  void disableNarrowing() { narrows = false; }

  /// Says whether a value made earlier can be used at the insertion point.
  bool isVisible(Value value) const;

  /// Extends an integer by its sign, or truncates it.
  Value resize(Value value, Type type);

protected:
  Type getTypeFor(std::initializer_list<Index> indices);

  /// Returns the value of a symbolic index, or null to have it computed here.
  virtual Value receive(Index symbolic) { return {}; }

private:
  Value emitInequality(Index nonNegative);
  Value emitSum(const Sum *sum);
  Value emitAtom(const Atom *atom, Type type);

  Block *entry;
  bool narrows = true;
  DenseMap<Attribute, Value> constants;
  DenseMap<const Sum *, Value> sums;
  DenseMap<Index, Value> bounds;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_KERNEL_INDEXBUILDER_H
