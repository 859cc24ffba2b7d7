//===- ConvertToGPU.cpp - Places tensors and emits kernels ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Schedules/Schedules.h"
#include "warpfold/Tile/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/SetOperations.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CONVERTTOGPUPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {

/// A tensor that lies inside another.
struct View {
  Value parent;
  Rows rows;
};

class Converter {
public:
  Converter(func::FuncOp graph, func::FuncOp host)
      : graph(graph), program(graph->getParentOfType<ModuleOp>(), &host.front(),
                              getSymbols(graph)),
        host(host) {}

  LogicalResult run();

private:
  LogicalResult placeArguments();
  LogicalResult addView(Operation *op, Value part, Value whole,
                        std::optional<Rows> rows);
  LogicalResult addViews();
  LogicalResult add(Operation *op);
  Value getOwner(Value tensor) const;
  Storage getStorage(Value tensor);
  bool chooseDirection(FusionOp fusion);

  func::FuncOp graph;
  Program program;
  func::FuncOp host;
  /// The fusions that have something to compute.
  std::deque<FusionAnalysis> fusions;
  DenseMap<Value, View> views;
  DenseMap<Value, Storage> storages;
  /// The large tensors of the last kernel that had any, and its direction.
  DenseSet<Value> recent;
  bool wentBackwards = false;
};

} // namespace

/// Makes the function that takes buffers, with an empty body.
static func::FuncOp createHostFunction(func::FuncOp graph) {
  OpBuilder builder(graph);
  SmallVector<SymbolAttr> symbols = getSymbols(graph);
  SmallVector<DictionaryAttr> attributes;
  graph.getAllArgAttrs(attributes);
  graph.getAllResultAttrs(attributes);
  SmallVector<Type> types;
  for (auto [type, known] :
       llvm::zip_equal(llvm::concat<const Type>(graph.getArgumentTypes(),
                                                graph.getResultTypes()),
                       attributes)) {
    if (known && known.contains(kCheckAttr))
      types.push_back(MemRefType::get(1, builder.getI32Type()));
    else
      types.push_back(getBufferType(
          type, symbols,
          known ? known.getAs<DenseI64ArrayAttr>(kStridesAttr) : nullptr));
  }
  types.append(symbols.size(), builder.getIndexType());
  attributes.resize(types.size());

  auto host = func::FuncOp::create(builder, graph.getLoc(), graph.getName(),
                                   builder.getFunctionType(types, {}));
  host.setAllArgAttrs(attributes);
  host->setAttr(kSignatureAttr, graph.getFunctionTypeAttr());
  if (Attribute declared = graph->getAttr(kSymbolsAttr))
    host->setAttr(kSymbolsAttr, declared);
  host.addEntryBlock();
  return host;
}

LogicalResult Converter::placeArguments() {
  SmallVector<Value> tensors(graph.getArguments());
  llvm::append_range(tensors, graph.front().back().getOperands());
  for (auto [position, tensor] : llvm::enumerate(tensors)) {
    Storage storage = {
        host.getArgument(position), getAlignment(host.getArgAttrDict(position)),
        host.getArgAttrOfType<DenseI64ArrayAttr>(position, kStridesAttr)};
    storage.isCheck = bool(host.getArgAttr(position, kCheckAttr));
    Value owner = skipReshapes(tensor);
    if (storage.isCheck && !(owner.getDefiningOp<FusionOp>() && isCheck(owner)))
      return graph.emitOpError(
          "has a check that is not its kernel's alone; run wf-fuse");
    if (owner.getDefiningOp<ConstantOp>() ||
        !storages.try_emplace(owner, storage).second)
      return graph.emitOpError(
          "has a result that no kernel writes; run wf-fuse");
  }
  return success();
}

LogicalResult Converter::addView(Operation *op, Value part, Value whole,
                                 std::optional<Rows> rows) {
  part = skipReshapes(part);
  whole = skipReshapes(whole);
  View outer = views.lookup_or(whole, View{whole, {}});
  rows = outer.rows.nest(rows);
  if (!rows || storages.contains(part) || part.getDefiningOp<ConstantOp>() ||
      getArgumentStrides(whole) ||
      !views.try_emplace(part, View{outer.parent, *rows}).second)
    return op->emitOpError("needs a kernel; run wf-fuse");
  return success();
}

static SliceOp findSummary(Value tensor) {
  return tensor.getDefiningOp<FusionOp>()
             ? findRowSummary(cast<OpResult>(tensor))
             : nullptr;
}

/// A view is added after any that it lies in.
LogicalResult Converter::addViews() {
  auto concats = llvm::to_vector(graph.getOps<ConcatOp>());
  for (ConcatOp op : llvm::reverse(concats))
    for (auto [position, part] : llvm::enumerate(op.getInputs()))
      if (failed(addView(op, part, op, getRows(op, position))))
        return failure();
  for (SliceOp op : graph.getOps<SliceOp>())
    if (!findSummary(op.getInput()) &&
        failed(addView(op, op, op.getInput(), getRows(op))))
      return failure();
  return success();
}

LogicalResult Converter::add(Operation *op) {
  if (isa<ConcatOp, ConstantOp, SliceOp>(op) ||
      (isa<ReshapeOp>(op) && !getArgumentStrides(op->getOperand(0))))
    return success();
  auto fusion = dyn_cast<FusionOp>(op);
  if (!fusion)
    return op->emitOpError("needs a kernel; run wf-fuse");
  if (isEmpty(fusion.getResult(0)))
    return success();
  FailureOr<FusionAnalysis> analysis = FusionAnalysis::create(fusion);
  if (failed(analysis) || failed(getSchedule(*analysis)))
    return failure();
  fusions.push_back(std::move(*analysis));
  return success();
}

/// Returns the tensor whose memory holds `tensor`.
Value Converter::getOwner(Value tensor) const {
  tensor = skipReshapes(tensor);
  auto view = views.find(tensor);
  return view == views.end() ? tensor : view->second.parent;
}

Storage Converter::getStorage(Value tensor) {
  if (SliceOp summary = findSummary(tensor)) {
    Storage storage = getStorage(summary);
    storage.isFirstColumn = true;
    return storage;
  }
  Value owner = getOwner(tensor);
  auto constant = owner.getDefiningOp<ConstantOp>();
  if (!constant && !storages.contains(owner))
    storages[owner] = program.allocate(owner.getType());
  Storage storage =
      constant ? program.getConstant(constant.getValue()) : storages.at(owner);
  storage.rows = views.lookup(skipReshapes(tensor)).rows;
  return storage;
}

/// Of tensors too large for the L2 cache, a kernel leaves there the part that
/// it touched last. The next should start from that end.
bool Converter::chooseDirection(FusionOp fusion) {
  int64_t largeBytes = getWaveBytes(getDevice(graph)) / 2;
  DenseSet<Value> touched;
  for (ValueRange tensors :
       {ValueRange(fusion.getInputs()), ValueRange(fusion.getResults())})
    for (Value tensor : tensors)
      if (product(program.getExtents(tensor.getType())).getMax() *
              getElementBytes(getElementTypeOrSelf(tensor)) >=
          largeBytes)
        touched.insert(getOwner(tensor));
  if (touched.empty())
    return false;
  wentBackwards =
      !wentBackwards && !llvm::set_intersection(touched, recent).empty();
  recent = std::move(touched);
  return wentBackwards;
}

static Location fuseLocations(FusionOp fusion) {
  SmallVector<Location> locations;
  fusion.getBody()->walk([&](Operation *op) {
    if (!op->hasTrait<OpTrait::IsTerminator>() &&
        !op->hasTrait<OpTrait::ConstantLike>())
      locations.push_back(op->getLoc());
  });
  locations.push_back(fusion.getLoc());
  return FusedLoc::get(fusion.getContext(), locations);
}

LogicalResult Converter::run() {
  if (failed(placeArguments()) || failed(addViews()))
    return failure();
  for (Operation &op : graph.front().without_terminator())
    if (failed(add(&op)))
      return failure();

  for (const FusionAnalysis &analysis : fusions) {
    FusionOp fusion = analysis.getFusion();
    auto place = [&](ValueRange tensors) {
      return llvm::map_to_vector(tensors,
                                 [&](Value v) { return getStorage(v); });
    };
    PlacedFusion placed = {program, analysis, place(fusion.getInputs()),
                           place(fusion.getResults()), chooseDirection(fusion)};
    Block::iterator last = std::prev(host.front().end());
    if (failed(
            cast<ScheduleAttrInterface>(fusion.getScheduleAttr()).emit(placed)))
      return failure();
    Location sources = fuseLocations(fusion);
    for (Operation &op : llvm::make_range(std::next(last), host.front().end()))
      if (isa<GemmOp, gpu::LaunchFuncOp>(op))
        op.setLoc(sources);
  }
  func::ReturnOp::create(program.getBuilder());
  return success();
}

namespace {
struct ConvertToGPUPass : wf::impl::ConvertToGPUPassBase<ConvertToGPUPass> {
  void runOnOperation() override {
    for (func::FuncOp graph :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (failed(verifyGraph(graph)))
        return signalPassFailure();
      // Two symbols may not have one name, even briefly.
      func::FuncOp host = createHostFunction(graph);
      graph.setName((graph.getName() + ".tensors").str());
      if (failed(Converter(graph, host).run()))
        return signalPassFailure();
      graph.erase();
    }
  }
};
} // namespace
