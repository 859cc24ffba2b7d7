//===- Interpreter.cpp - Runs a graph op by op ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Reference/Interpreter.h"

#include "Ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::wf;

using reference::Results;

namespace {
class Interpreter {
public:
  /// Gives the graph's arguments and symbols their values.
  LogicalResult bind(func::FuncOp graph, std::vector<HostTensor> inputs);

  /// Gives the op's results their values.
  LogicalResult run(Operation *op);

  DenseMap<Value, HostTensor> tensors;

private:
  LogicalResult bindSymbols(func::FuncOp graph, ArrayRef<HostTensor> inputs);
  RankedTensorType getStaticType(Type type) const;
  Results runBody(FusionOp fusion);

  SmallVector<AffineExpr> symbolValues;
};
} // namespace

static LogicalResult checkSize(Operation *op, RankedTensorType type) {
  if (type.getNumElements() > kMaxInterpretedElements)
    return op->emitError() << type
                           << " is past the reference interpreter's limit of "
                              "2^28 elements";
  return success();
}

RankedTensorType Interpreter::getStaticType(Type type) const {
  Extents extents = getExtents(type);
  for (AffineExpr &extent : extents)
    extent = extent.replaceSymbols(symbolValues);
  return getTensorType(extents, cast<ShapedType>(type).getElementType());
}

/// Returns the first extent among the inputs that is `symbol` alone.
static std::optional<int64_t> findValue(AffineExpr symbol, TypeRange arguments,
                                        ArrayRef<HostTensor> inputs) {
  for (auto [argument, input] : llvm::zip_equal(arguments, inputs))
    for (auto [extent, value] :
         llvm::zip_equal(getExtents(argument), input.type.getShape()))
      if (extent == symbol)
        return value;
  return std::nullopt;
}

LogicalResult Interpreter::bindSymbols(func::FuncOp graph,
                                       ArrayRef<HostTensor> inputs) {
  MLIRContext *context = graph.getContext();
  SmallVector<SymbolAttr> symbols = getSymbols(graph);
  for (auto [i, symbol] : llvm::enumerate(symbols)) {
    std::optional<int64_t> value =
        findValue(getDimension(symbols, i), graph.getArgumentTypes(), inputs);
    if (!value)
      return graph.emitError("symbol ")
             << symbol.getName() << " is not an extent of any argument";
    if (*value < symbol.getMin() || *value > symbol.getMax())
      return graph.emitError("symbol ")
             << symbol.getName() << " must be from " << symbol.getMin()
             << " to " << symbol.getMax() << ", got " << *value;
    if (*value % symbol.getMultipleOf() != 0)
      return graph.emitError("symbol ")
             << symbol.getName() << " must be a multiple of "
             << symbol.getMultipleOf() << ", got " << *value;
    symbolValues.push_back(
        getAffineConstantExpr(*value / symbol.getMultipleOf(), context));
  }
  return success();
}

LogicalResult Interpreter::bind(func::FuncOp graph,
                                std::vector<HostTensor> inputs) {
  if (graph->hasAttr(kSignatureAttr) || !graph.getBody().hasOneBlock())
    return graph.emitError(
        "the reference interpreter needs one block of ops on tensors");
  auto states =
      llvm::filter_to_vector(graph.getArguments(), [&](BlockArgument argument) {
        return graph.getArgAttr(argument.getArgNumber(), kRunStateAttr);
      });
  if (size_t expected = graph.getNumArguments() - states.size();
      inputs.size() != expected)
    return graph.emitError("expected ")
           << expected << " inputs, got " << inputs.size();
  for (BlockArgument state : states)
    inputs.insert(
        inputs.begin() + state.getArgNumber(),
        reference::makeTensor(cast<RankedTensorType>(state.getType())));
  auto refuse = [&](size_t i, Type expected) {
    return graph.emitError("input ")
           << i << " must be " << expected << ", got " << inputs[i].type;
  };

  for (auto [i, type] : llvm::enumerate(graph.getArgumentTypes())) {
    if (failed(verifyTensorType([&] { return graph.emitError(); }, type,
                                getSymbols(graph))))
      return failure();
    if (cast<ShapedType>(type).getRank() != inputs[i].type.getRank())
      return refuse(i, type);
  }
  if (failed(bindSymbols(graph, inputs)))
    return failure();
  for (auto [i, argument] : llvm::enumerate(graph.getArguments())) {
    RankedTensorType type = getStaticType(argument.getType());
    if (type != inputs[i].type)
      return refuse(i, type);
    if (failed(checkSize(graph, type)))
      return failure();
    tensors[argument] = std::move(inputs[i]);
  }
  return success();
}

Results Interpreter::runBody(FusionOp fusion) {
  std::vector<HostTensor> results;
  Interpreter inner;
  inner.symbolValues = symbolValues;
  for (auto [argument, input] :
       llvm::zip_equal(fusion.getBody()->getArguments(), fusion.getInputs()))
    inner.tensors[argument] = tensors.at(input);
  for (Operation &op : fusion.getBody()->without_terminator())
    if (failed(inner.run(&op)))
      return results;
  for (Value value : fusion.getYielded())
    results.push_back(inner.tensors.at(value));
  return results;
}

LogicalResult Interpreter::run(Operation *op) {
  if (isa<TensorOpInterface>(op) &&
      failed(checkSize(op, getStaticType(op->getResultTypes()[0]))))
    return failure();
  auto refuse = [](Operation *unknown) -> Results {
    return unknown->emitOpError("is unknown to the reference interpreter");
  };
  auto compute = [&]<typename Op>(Op typed) -> Results {
    if constexpr (Op::template hasTrait<TensorOpInterface::Trait>() &&
                  !Op::template hasTrait<Internal>())
      return reference::compute(
          typed, {tensors, getStaticType(op->getResultTypes()[0])});
    return refuse(op);
  };
  Results results = TypeSwitch<Operation *, Results>(op)
                        .Case([&](FusionOp fusion) { return runBody(fusion); })
                        .Case<
#define GET_OP_LIST
#include "warpfold/Dialect/WfOps.cpp.inc"
                            >(compute)
                        .Default(refuse);
  if (results.empty())
    return failure();
  for (auto [value, tensor] : llvm::zip_equal(op->getResults(), results))
    tensors[value] = std::move(tensor);
  return success();
}

static bool passesCheck(const HostTensor &tensor) {
  if (tensor.type.getElementType().isInteger(1))
    return !llvm::is_contained(tensor.bytes, 0);
  return llvm::none_of(reference::load<double>(tensor).elements,
                       [](double element) { return std::isinf(element); });
}

FailureOr<std::vector<HostTensor>>
wf::evaluate(func::FuncOp graph, std::vector<HostTensor> inputs) {
  Interpreter interpreter;
  if (failed(interpreter.bind(graph, std::move(inputs))))
    return failure();

  Block &body = graph.front();
  DenseMap<Value, Operation *> lastUsers;
  for (Operation &op : body)
    for (Value operand : op.getOperands())
      lastUsers[operand] = &op;
  for (Operation &op : body.without_terminator()) {
    if (failed(interpreter.run(&op)))
      return failure();
    for (Value operand : op.getOperands())
      if (lastUsers[operand] == &op)
        interpreter.tensors.erase(operand);
  }

  std::vector<HostTensor> outputs;
  for (auto [i, value] : llvm::enumerate(body.back().getOperands())) {
    const HostTensor &tensor = interpreter.tensors.at(value);
    auto check = graph.getResultAttrOfType<StringAttr>(i, kCheckAttr);
    if (!check)
      outputs.push_back(tensor);
    else if (!passesCheck(tensor))
      return emitError(UnknownLoc::get(graph.getContext()), check.getValue());
  }
  return outputs;
}

static ElementsAttr toAttribute(const HostTensor &tensor) {
  if (!tensor.type.getElementType().isInteger(1))
    return DenseElementsAttr::getFromRawBuffer(tensor.type, tensor.bytes);
  SmallVector<bool> flags(tensor.bytes.begin(), tensor.bytes.end());
  return DenseElementsAttr::get(tensor.type, flags);
}

FailureOr<SmallVector<ElementsAttr>> wf::evaluateOnConstants(Operation *op) {
  Interpreter interpreter;
  for (Value operand : op->getOperands())
    if (failed(interpreter.run(operand.getDefiningOp())))
      return failure();
  if (failed(interpreter.run(op)))
    return failure();
  SmallVector<ElementsAttr> results;
  for (Value value : op->getResults())
    results.push_back(toAttribute(interpreter.tensors.at(value)));
  return results;
}
