//===- RowForm.cpp - Rewrites a fusion to work on whole rows --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes/RowForm.h"

#include "Passes/Fusions.h"

#include "warpfold/Dialect/Graph.h"

using namespace mlir;
using namespace mlir::wf;

int64_t RowForm::findWidth(Value tensor) const {
  AffineExpr rows = multiplyExtents(getContext(), outer);
  int64_t width = countElements(tensor).getLargestKnownDivisor() /
                  std::max(rows.getLargestKnownDivisor(), int64_t{1});
  return simplifyExtent(rows * width) == countElements(tensor) ? width : 0;
}

Value RowForm::get(Value tensor, int64_t width) {
  if (Value known = copies.lookup(tensor))
    return known;
  Value rows = copy(tensor, width);
  return copies[tensor] = rows;
}

Value RowForm::copy(Value tensor, int64_t width) {
  Operation *op = tensor.getDefiningOp();
  Extents extents = outer;
  extents.push_back(getAffineConstantExpr(width));
  if (isa_and_present<ReshapeOp>(op))
    return get(op->getOperand(0), width);

  if (auto moments = dyn_cast_if_present<MomentsOp>(op)) {
    Value input = moments.getInput();
    if (width != 1 || moments.getAxes() != ArrayRef{getRank(input) - 1} ||
        findWidth(input) != getShape(input).back())
      return reshape(*this, tensor, extents);
    Value rows = get(input, getShape(input).back());
    setLoc(op->getLoc());
    auto own = MomentsOp::create(*this, rows, std::ssize(outer));
    for (auto [old, result] :
         llvm::zip_equal(op->getResults(), own.getResults()))
      set(old, result);
    return copies.at(tensor);
  }
  if (!isElementwise(op))
    return reshape(*this, tensor, extents);

  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    if (countElements(operand) == countElements(tensor))
      return get(operand, width);
    ArrayRef<int64_t> shape = getShape(operand);
    if (getShape(tensor).back() == width && !shape.empty() &&
        shape.back() == 1 && findWidth(operand) == 1)
      return get(operand, 1);
    Type whole = withElements(tensor, getElementTypeOrSelf(operand));
    return reshape(*this, BroadcastOp::create(*this, whole, operand), extents);
  });
  Operation *own = clone(*op);
  own->setOperands(operands);
  own->getResult(0).setType(
      getTensorType(extents, getElementTypeOrSelf(tensor)));
  return own->getResult(0);
}

SmallVector<Value> RowForm::recompute(ValueRange tensors) {
  return llvm::map_to_vector(tensors, [&](Value tensor) {
    int64_t width = findWidth(tensor);
    return width ? reshape(*this, get(tensor, width), getExtents(tensor))
                 : tensor;
  });
}

SmallVector<Value> wf::chainLayers(FusionOp fusion) {
  auto layers = llvm::to_vector(fusion.getOps<ConvOp>());
  SetVector<Operation *> hidden;
  hidden.insert(layers.back().getInput().getDefiningOp());
  for (size_t i = 0; i < hidden.size(); ++i)
    if (hidden[i] && !isa<ConvOp>(hidden[i]))
      for (Value operand : hidden[i]->getOperands())
        hidden.insert(operand.getDefiningOp());

  Builder builder(fusion);
  AffineExpr one = builder.getAffineConstantExpr(1);
  RowForm form(
      &fusion.getBody()->back(),
      {one, multiplyExtents(fusion.getContext(),
                            ArrayRef(getExtents(layers.back())).drop_back())});
  for (ConvOp op : layers) {
    if ((op != layers.back() && !hidden.contains(op)) ||
        form.findWidth(op) != getShape(op).back())
      continue;
    Value lhs = form.get(op.getInput(), getShape(op.getInput()).back());
    form.setLoc(op.getLoc());
    Value rhs = reshape(form, op.getFilter(),
                        {one, getExtents(op).back(), getExtents(lhs).back()});
    lhs = form.widen(lhs);
    Value sums = MatmulOp::create(form, lhs, form.widen(rhs),
                                  /*transpose_lhs=*/false,
                                  /*transpose_rhs=*/true, /*allow_tf32=*/false,
                                  op.getWidens());
    form.set(op, form.castTo(sums, getElementTypeOrSelf(op)));
  }
  return form.recompute(fusion.getYielded());
}
