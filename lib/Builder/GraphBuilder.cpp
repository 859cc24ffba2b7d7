//===- GraphBuilder.cpp - A function under construction -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/GraphBuilder.h"

#include "Builder/Ops.h"
#include "warpfold/Dialect/Graph.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::wf;

static func::FuncOp createFunction(Location loc) {
  auto function = func::FuncOp::create(
      loc, "main", FunctionType::get(loc.getContext(), {}, {}));
  function.addEntryBlock();
  return function;
}

/// Ends a function whose arguments have been added to its block alone.
static void finish(func::FuncOp function, ValueRange results) {
  auto builder = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(builder, function.getLoc(), results);
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           results.getTypes()));
}

GraphBuilder::GraphBuilder(MLIRContext *context)
    : extents(context), builder(context), loc(builder.getUnknownLoc()) {
  context->loadDialect<arith::ArithDialect, func::FuncDialect,
                       math::MathDialect, WfDialect>();
  function = createFunction(loc);
  builder.setInsertionPointToEnd(&function->front());
}

void GraphBuilder::setLocation(StringRef name) {
  loc = name.empty() ? builder.getUnknownLoc()
                     : NameLoc::get(builder.getStringAttr(name));
}

FailureOr<int64_t> GraphBuilder::addSymbol(StringRef name, int64_t min,
                                           int64_t max, int64_t multipleOf) {
  // As many as the syntax of #wf.extents can name.
  constexpr size_t kMaxSymbols = 64;
  if (extents.getSymbols().size() == kMaxSymbols)
    return emitError(loc, "a graph has at most ") << kMaxSymbols << " symbols";
  for (SymbolAttr other : extents.getSymbols())
    if (other.getName() == name)
      return emitError(loc, "two symbols are named ") << other.getName();
  auto symbol = SymbolAttr::getChecked(
      [&] { return emitError(loc); }, builder.getContext(),
      builder.getStringAttr(name), min, max, multipleOf);
  if (!symbol)
    return failure();
  int64_t number = extents.addSymbol(symbol);
  (*function)->setAttr(
      kSymbolsAttr, builder.getArrayAttr(
                        llvm::to_vector_of<Attribute>(extents.getSymbols())));
  return number;
}

Type GraphBuilder::getCheckedType(WfTensorType given) {
  FailureOr<Type> type = extents.getType(loc, given);
  if (failed(type) || failed(verifyTensorType([&] { return emitError(loc); },
                                              *type, extents.getSymbols())))
    return {};
  return *type;
}

DictionaryAttr GraphBuilder::describe(StringRef name, Type type,
                                      ArrayRef<WfAttribute> attributes,
                                      bool isInput) {
  AttributeReader reader(loc, attributes, extents);
  NamedAttrList list;
  auto add = [&](StringRef key, Attribute value) {
    if (value)
      list.append(key, value);
  };
  add(kNameAttr, name.empty() ? nullptr : builder.getStringAttr(name));
  add(kAlignmentAttr, reader.getInteger("alignment"));
  add(kStridesAttr, isInput ? reader.getIntegers("strides") : nullptr);
  add(kRunStateAttr, isInput ? reader.getFlag("run_state") : nullptr);
  add(kCheckAttr, isInput ? nullptr : reader.getText("check"));
  if (failed(reader.finish()))
    return {};

  // The dialect checks these only on a function.
  DictionaryAttr dictionary = list.getDictionary(builder.getContext());
  OwningOpRef<func::FuncOp> probe =
      func::FuncOp::create(loc, "probe", builder.getFunctionType(type, type));
  if (isInput)
    probe->setArgAttrs(0, dictionary);
  else
    probe->setResultAttrs(0, dictionary);
  probe->setPrivate();
  return succeeded(verify(*probe)) ? dictionary : nullptr;
}

Value GraphBuilder::addInput(StringRef name, WfTensorType given,
                             ArrayRef<WfAttribute> attributes) {
  Type type = getCheckedType(given);
  DictionaryAttr description =
      type ? describe(name, type, attributes, /*isInput=*/true) : nullptr;
  if (!description)
    return {};
  inputAttributes.push_back(description);
  return function->front().addArgument(type, loc);
}

LogicalResult GraphBuilder::addOutput(StringRef name, Value value,
                                      ArrayRef<WfAttribute> attributes) {
  DictionaryAttr description =
      describe(name, value.getType(), attributes, /*isInput=*/false);
  if (!description)
    return failure();
  outputAttributes.push_back(description);
  outputs.push_back(value);
  return success();
}

Value GraphBuilder::addConstant(WfTensorType given, ArrayRef<char> bytes,
                                std::shared_ptr<void> owner) {
  // An attribute is hashed, and lives as long as the context that compiles it.
  constexpr size_t kMaxAttributeBytes = 4096;

  auto type = cast_if_present<RankedTensorType>(getCheckedType(given));
  if (!type)
    return {};
  int64_t elementBytes = getElementBytes(type.getElementType());
  if (!type.hasStaticShape() ||
      type.getNumElements() * elementBytes != std::ssize(bytes)) {
    emitError(loc) << bytes.size() << " bytes cannot be a constant " << type;
    return {};
  }
  bool isBoolean = type.getElementType().isInteger(1);
  // MLIR packs them with an `int` for an index.
  if (isBoolean && bytes.size() > INT32_MAX) {
    emitError(loc) << "a constant " << type
                   << " is past the limit of 2^31 - 1 booleans";
    return {};
  }
  ElementsAttr elements;
  if (isBoolean)
    elements = DenseElementsAttr::get(
        type, SmallVector<bool>(bytes.begin(), bytes.end()));
  else if (bytes.size() <= kMaxAttributeBytes)
    elements = DenseElementsAttr::getFromRawBuffer(type, bytes);
  else
    elements = DenseResourceElementsAttr::get(
        type, "c" + std::to_string(numResources++),
        owner.use_count() ? AsmResourceBlob(
                                bytes, elementBytes, [owner](auto...) {},
                                /*dataIsMutable=*/false)
                          : HeapAsmResourceBlob::allocateAndCopyWithAlign(
                                bytes, elementBytes));
  return ConstantOp::create(builder, loc, elements);
}

Value GraphBuilder::addOp(StringRef name, ValueRange operands,
                          ArrayRef<WfAttribute> attributes) {
  OpRequest request{builder, loc, name, operands, {loc, attributes, extents},
                    extents};
  for (auto build : {buildElementwiseOp, buildTensorOp})
    if (std::optional<Value> result = build(request))
      return *result;
  emitError(loc, "there is no op '") << name << "'";
  return {};
}

LogicalResult GraphBuilder::checkOp(StringRef name,
                                    ArrayRef<WfTensorType> operands,
                                    ArrayRef<WfAttribute> attributes) {
  OpBuilder::InsertionGuard guard(builder);
  Block *scratch =
      builder.createBlock(&function->getBody(), function->getBody().end());
  llvm::scope_exit discard([&] { scratch->erase(); });
  for (WfTensorType operand : operands) {
    Type type = getCheckedType(operand);
    if (!type)
      return failure();
    scratch->addArgument(type, loc);
  }
  return success(addOp(name, scratch->getArguments(), attributes) != nullptr);
}

FailureOr<HostTensor> GraphBuilder::fold(Value value) {
  constexpr int64_t kMaxFoldedElements = 1 << 16;

  OwningOpRef<func::FuncOp> slice = createFunction(loc);
  IRMapping mapping;
  std::vector<HostTensor> known;
  SetVector<Operation *> ops;
  SetVector<Value> needed;
  needed.insert(value);
  for (size_t i = 0; i < needed.size(); ++i) {
    Value next = needed[i];
    auto type = cast<RankedTensorType>(next.getType());
    if (isa<BlockArgument>(next) || !type.hasStaticShape())
      return emitError(loc, "the value depends on an input");
    if (type.getNumElements() > kMaxFoldedElements)
      return emitError(loc, "the value depends on ")
             << type << ", which is too large to fold";
    if (auto found = folded.find(next); found != folded.end()) {
      mapping.map(next, slice->front().addArgument(type, loc));
      known.push_back(found->second);
    } else if (ops.insert(next.getDefiningOp())) {
      needed.insert_range(ops.back()->getOperands());
    }
  }

  auto ordered = ops.takeVector();
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  for (Operation *op : ordered)
    slice->front().push_back(op->clone(mapping));
  finish(*slice, mapping.lookup(value));
  auto results = evaluate(*slice, std::move(known));
  if (failed(results))
    return failure();
  return HostTensor(folded[value] = std::move(results->front()));
}

OwningOpRef<ModuleOp> GraphBuilder::getModule() {
  if (outputs.empty()) {
    emitError(builder.getUnknownLoc(), "the graph has no output");
    return nullptr;
  }
  OwningOpRef<ModuleOp> module = ModuleOp::create(builder.getUnknownLoc());
  IRMapping mapping;
  auto copy = cast<func::FuncOp>((*function)->clone(mapping));
  module->push_back(copy);
  finish(copy, llvm::map_to_vector(outputs,
                                   [&](Value v) { return mapping.lookup(v); }));
  copy.setAllArgAttrs(inputAttributes);
  copy.setAllResultAttrs(outputAttributes);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(copy.front())))
    if (isOpTriviallyDead(&op))
      op.erase();

  if (failed(verifyGraph(copy)))
    return nullptr;
  return module;
}
