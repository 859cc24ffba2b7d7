//===- KernelBuilder.cpp - Builds one kernel and its launch ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel/KernelBuilder.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::wf;

static Operation *createFunction(Location loc) {
  OpBuilder builder(loc.getContext());
  auto function =
      gpu::GPUFuncOp::create(builder, loc, "", builder.getFunctionType({}, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  return function;
}

static Block &getBody(Operation *function) {
  return function->getRegion(0).front();
}

KernelBuilder::KernelBuilder(Program &program, Location loc, int64_t threads)
    : KernelBuilder(program, loc, threads, createFunction(loc)) {}

KernelBuilder::KernelBuilder(Program &program, Location loc, int64_t threads,
                             Operation *function)
    : IndexBuilder(loc, &getBody(function)), program(program),
      function(function), threads(threads),
      extents(indices, program.getSymbols(), program.getSymbolValues()) {
  threadId = wrap(
      gpu::ThreadIdOp::create(*this, gpu::Dimension::x, getIndexAttr(threads)),
      0, threads - 1);
}

void KernelBuilder::launch(const Twine &name, AffineExpr bytes) {
  gpu::ReturnOp::create(*this);
  auto kernel = cast<gpu::GPUFuncOp>(function);
  kernel.setFunctionType(
      getFunctionType(getBody(function).getArgumentTypes(), {}));
  kernel.setAllArgAttrs(argumentAttrs);
  SmallVector<int32_t> written;
  for (auto [i, type] : llvm::enumerate(kernel.getArgumentTypes()))
    if (isa<MemRefType>(type) && !kernel.getArgAttr(i, "llvm.readonly"))
      written.push_back(int32_t(i));
  launchAttrs.set(kWrittenAttr, getDenseI32ArrayAttr(written));
  for (unsigned i = 0; pinsLoads && i < kernel.getNumArguments(); ++i)
    kernel.removeArgAttr(i, "llvm.readonly");
  kernel.setKnownBlockSize(ArrayRef<int32_t>{int32_t(threads), 1, 1});
  program.addKernel(kernel, name);
  launchAttrs.set(kBytesMovedAttr, getCountAttr(bytes));
  createLaunch();
}

void KernelBuilder::launchAgain(ValueRange values) {
  for (auto [parameter, value] : llvm::zip_equal(parameters, values))
    hostValues[parameter.second] = value;
  createLaunch();
}

/// Returns a builder for indices over the arguments, which the host knows.
IndexBuilder KernelBuilder::getHostBuilder() {
  IndexBuilder outside(getLoc(), program.getBuilder().getInsertionBlock());
  outside.disableNarrowing();
  for (auto [parameter, position] : parameters)
    outside.bind(parameter, hostValues[position]);
  return outside;
}

void KernelBuilder::createLaunch() {
  IndexBuilder &host = program.getBuilder();
  IndexBuilder outside = getHostBuilder();
  Value one = program.emit(1);
  gpu::KernelDim3 grid = {outside.emitAddress(numBlocks * needed), one, one};
  gpu::KernelDim3 block = {program.emit(threads), one, one};
  Value shared =
      sharedBytes == 0 ? Value() : host.integer(getI32Type(), sharedBytes);
  auto launch = gpu::LaunchFuncOp::create(
      outside, cast<gpu::GPUFuncOp>(function), grid, block, shared, hostValues);
  launch->setDiscardableAttrs(launchAttrs);
}

Attribute KernelBuilder::getCountAttr(AffineExpr count) const {
  return AffineMapAttr::get(
      AffineMap::get(0, program.getSymbols().size(), count));
}

void KernelBuilder::setFlops(AffineExpr count, Type factors) {
  launchAttrs.set(kFlopsAttr, getCountAttr(count));
  launchAttrs.set(kFlopTypeAttr, TypeAttr::get(factors));
}

//===----------------------------------------------------------------------===//
// Arguments and memory
//===----------------------------------------------------------------------===//

Value KernelBuilder::addArgument(Type type, Value hostValue, bool readOnly) {
  // No kernel writes what it reads, so loads may take the read-only path.
  NamedAttrList attributes;
  if (isa<MemRefType>(type))
    attributes.set("llvm.noalias", getUnitAttr());
  if (readOnly)
    attributes.set("llvm.readonly", getUnitAttr());
  argumentAttrs.push_back(attributes.getDictionary(getContext()));
  hostValues.push_back(hostValue);
  return getBody(function).addArgument(type, getLoc());
}

/// The host computes these once, and instructions read them as constants.
Value KernelBuilder::receive(Index symbolic) {
  Value &argument = received[symbolic];
  if (!argument) {
    Type type = getTypeFor({symbolic});
    IndexBuilder outside = getHostBuilder();
    argument = addArgument(
        type, outside.resize(outside.emit(symbolic, getI64Type()), type));
  }
  return argument;
}

Buffer &KernelBuilder::addGlobal(const Storage &storage, Type elementType,
                                 const Point &shape, bool readOnly) {
  Layout layout = Layout::rowMajor(shape);
  layout.rows = storage.rows;
  layout.isCheck = storage.isCheck;
  if (storage.isFirstColumn)
    layout.repeats = shape.back();
  if (storage.strides)
    layout.strides = toPoint(storage.strides.asArrayRef());
  Value memref =
      addArgument(storage.memref.getType(), storage.memref, readOnly);
  return buffers.emplace_back(*this, memref, elementType, std::move(layout),
                              storage.alignment);
}

Buffer &KernelBuilder::addInput(const Storage &storage, Type tensor) {
  return addGlobal(storage, getElementTypeOrSelf(tensor), getExtents(tensor),
                   /*readOnly=*/true);
}

Buffer &KernelBuilder::addOutput(const Storage &storage, Type tensor) {
  return addOutput(storage, getElementTypeOrSelf(tensor), getExtents(tensor));
}

Buffer &KernelBuilder::addOutput(const Storage &storage, Type elementType,
                                 const Point &shape) {
  return addGlobal(storage, elementType, shape, /*readOnly=*/false);
}

Value KernelBuilder::viewShared(Type elementType, int64_t offset,
                                int64_t bytes) {
  auto space =
      gpu::AddressSpaceAttr::get(getContext(), gpu::AddressSpace::Workgroup);
  auto getType = [&](int64_t size, Type element) {
    return MemRefType::get(size, element, MemRefLayoutAttrInterface(), space);
  };
  sharedBytes = std::max(sharedBytes, offset + bytes);
  Value all = gpu::DynamicSharedMemoryOp::create(
      *this, getType(ShapedType::kDynamic, getI8Type()));
  return memref::ViewOp::create(*this,
                                getType(bytes / getElementBytes(elementType),
                                        getStorageType(elementType)),
                                all, emitAddress(offset), ValueRange());
}

Buffer &KernelBuilder::addShared(Type elementType, Layout layout,
                                 int64_t elements) {
  auto bytes = int64_t(
      llvm::alignTo(elements * getElementBytes(elementType), kVectorBytes));
  return buffers.emplace_back(*this,
                              viewShared(elementType, sharedBytes, bytes),
                              elementType, std::move(layout), kVectorBytes);
}

Value KernelBuilder::addTensorMap(const Buffer &input, const TensorMap &map) {
  constexpr int64_t kMapBytes = 128, kMapAlignment = 64;
  IndexBuilder outside = getHostBuilder();
  auto emitAll = [&](ArrayRef<Index> list) {
    return llvm::map_to_vector(llvm::reverse(list), [&](Index index) {
      return outside.emitAddress(index);
    });
  };
  auto reversed = [](ArrayRef<int64_t> list) {
    return llvm::to_vector(llvm::reverse(list));
  };
  Type pointer = getType<LLVM::LLVMPointerType>();
  Value offset = outside.emitAddress(map.offset);
  Values sizes = emitAll(map.extents);
  Values strides = emitAll(ArrayRef(map.strides).drop_back());
  Value argument = addArgument(
      pointer,
      TensorMapOp::create(
          outside, pointer,
          hostValues[cast<BlockArgument>(input.getMemref()).getArgNumber()],
          offset, sizes, strides, reversed(map.box), reversed(map.steps),
          reversed(map.lower), reversed(map.upper), map.isExact));
  argumentAttrs.back() = getDictionaryAttr(
      {getNamedAttr("llvm.byval", TypeAttr::get(LLVM::LLVMArrayType::get(
                                      getI8Type(), kMapBytes))),
       getNamedAttr("llvm.align", getI64IntegerAttr(kMapAlignment))});
  return argument;
}

Buffer &KernelBuilder::getTable(ElementsAttr table) {
  Buffer *&buffer = tables[table];
  if (!buffer)
    buffer = &addInput(program.getConstant(table), table.getType());
  return *buffer;
}

Index KernelBuilder::addParameter(int64_t max) {
  Value zero = program.getBuilder().integer(getI64Type(), 0);
  Index parameter = wrap(addArgument(getI64Type(), zero), 0, max);
  parameters.emplace_back(parameter, hostValues.size() - 1);
  return parameter;
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

void KernelBuilder::setBlocksPerSm(int64_t count) {
  function->setAttr("nvvm.minctasm", getI32IntegerAttr(int32_t(count)));
}

Index KernelBuilder::spreadOverBlocks(Index count) {
  numBlocks = count;
  int64_t bound = std::min<int64_t>(count.getMax(), INT32_MAX);
  Index id = wrap(
      gpu::BlockIdOp::create(*this, gpu::Dimension::x, getIndexAttr(bound)), 0,
      bound - 1);
  if (!isBackwards)
    return id;
  return wrap(emit(count - 1 - id, getI32Type()), 0, bound - 1);
}

void KernelBuilder::spreadOverThreads(Index count,
                                      function_ref<void(Index)> body) {
  Index id = spreadOverBlocks(ceilDiv(count, threads)) * threads + threadId;
  when(Condition::less(id, count), [&] { body(assumeBelow(id, count)); });
}

Index KernelBuilder::wrap(Value value, int64_t min, int64_t max) {
  return indices.getOpaque(value, min, max);
}

Index KernelBuilder::assume(Index index, int64_t min, int64_t max) {
  if (index.getMin() >= min && index.getMax() <= max)
    return index;
  min = std::max(min, index.getMin());
  max = std::min(max, index.getMax());
  bool narrow = llvm::isInt<32>(min) && llvm::isInt<32>(max);
  return wrap(emit(index, getIntegerType(narrow ? 32 : 64)), min, max);
}

Index KernelBuilder::assumeBelow(Index index, Index limit) {
  if (!limit.isSymbolic() || isBelow(index, limit))
    return assume(index, 0, limit.getMax() - 1);
  return indices.getOpaqueBelow(emit(index, getTypeFor({limit - 1})), limit);
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void KernelBuilder::when(const Condition &condition,
                         function_ref<void()> body) {
  if (condition.never())
    return;
  if (condition.always())
    return body();
  when(emit(condition), body);
}

void KernelBuilder::when(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(*this, condition);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

Values KernelBuilder::choose(const Condition &condition,
                             function_ref<Values()> ifHolds,
                             function_ref<Values()> otherwise) {
  if (condition.always() || condition.never())
    return condition.always() ? ifHolds() : otherwise();
  // The branches are built in a draft, as only they can tell the result types.
  Value holds = emit(condition);
  auto draft = scf::IfOp::create(*this, TypeRange(), holds,
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  for (auto [region, body] :
       llvm::zip_equal(draft->getRegions(), std::array{ifHolds, otherwise})) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(&region.front());
    scf::YieldOp::create(*this, body());
  }
  auto branch =
      scf::IfOp::create(*this, draft.thenYield().getOperandTypes(), holds,
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return branch.getResults();
}

Values KernelBuilder::loop(Index count, const Values &initial,
                           function_ref<Values(Index, Values)> body) {
  if (count.getMax() <= 0)
    return initial;
  if (count == 1)
    return body(0, initial);
  Type type = getIntegerType(llvm::isInt<32>(count.getMax()) ? 32 : 64);
  auto forOp = scf::ForOp::create(
      *this, integer(type, 0), emit(count, type), integer(type, 1), initial,
      [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(forOp.getBody());
  Values next = body(wrap(forOp.getInductionVar(), 0, count.getMax() - 1),
                     Values(forOp.getRegionIterArgs()));
  scf::YieldOp::create(*this, next);
  return forOp.getResults();
}

Values KernelBuilder::repeat(const Values &initial,
                             function_ref<Condition(Values &)> body) {
  auto leaveEmpty = [](OpBuilder &, Location, ValueRange) {};
  auto loop = scf::WhileOp::create(*this, ValueRange(initial).getTypes(),
                                   initial, leaveEmpty, leaveEmpty);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getAfterBody());
  scf::YieldOp::create(*this, loop.getAfterArguments());
  setInsertionPointToEnd(loop.getBeforeBody());
  Values values(loop.getBeforeArguments());
  Value again = emit(body(values));
  scf::ConditionOp::create(*this, again, values);
  return loop.getResults();
}

void KernelBuilder::distribute(int64_t count, function_ref<void(Index)> body) {
  loop(ceilDiv(count, threads), {}, [&](Index turn, const Values &) {
    Index item = turn * threads + threadId;
    when(Condition::less(item, count),
         [&] { body(assume(item, 0, count - 1)); });
    return Values();
  });
}

void KernelBuilder::barrier() { gpu::BarrierOp::create(*this); }
