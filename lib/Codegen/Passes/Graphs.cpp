//===- Graphs.cpp - What the code generation passes share -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Passes/Graphs.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::wf;

LogicalResult wf::verifyGraph(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("expected a body of one block");
  SmallVector<SymbolAttr> symbols = getSymbols(function);
  for (ArrayRef<Type> types :
       {function.getArgumentTypes(), function.getResultTypes()})
    for (Type type : types)
      if (failed(verifyTensorType([&] { return function.emitError(); }, type,
                                  symbols)))
        return failure();

  for (auto [position, symbol] : llvm::enumerate(symbols)) {
    AffineExpr extent = getAffineSymbolExpr(position, function.getContext());
    if (llvm::none_of(function.getArgumentTypes(), [&](Type type) {
          return llvm::is_contained(getExtents(type), extent);
        }))
      return function.emitError("symbol ")
             << symbol.getName() << " is not the extent of any argument's axis";
  }

  for (Operation &op : function.front())
    if (!op.hasTrait<ValidTensors>() && !isa<func::ReturnOp>(op))
      return op.emitOpError(
          "cannot be in a graph, which holds wf ops on tensors");
  return success();
}

bool wf::isEmpty(Value tensor) {
  return llvm::is_contained(cast<ShapedType>(tensor.getType()).getShape(), 0);
}

FusionOp wf::outlineFusion(OpBuilder &builder, Location loc, ValueRange results,
                           function_ref<Value(Value)> getInput) {
  SmallVector<Value> arguments;
  SmallVector<Value> inputs;
  SetVector<Operation *> copied;
  SetVector<Value> needed(results.begin(), results.end());
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    if (Value input = getInput(value)) {
      arguments.push_back(value);
      inputs.push_back(input);
    } else if (copied.insert(value.getDefiningOp())) {
      needed.insert_range(copied.back()->getOperands());
    }
  }
  SmallVector<Operation *> ops(copied.getArrayRef());
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));

  auto fusion = FusionOp::create(builder, loc, results.getTypes(), inputs,
                                 /*schedule=*/Attribute());
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&fusion.getRegion());
  IRMapping mapping;
  for (Value argument : arguments)
    mapping.map(argument, body->addArgument(argument.getType(), loc));
  for (Operation *op : ops)
    builder.clone(*op, mapping);
  YieldOp::create(builder, loc, llvm::map_to_vector(results, [&](Value result) {
                    return mapping.lookup(result);
                  }));
  return fusion;
}
