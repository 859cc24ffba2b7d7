//===- ConvertToGPU.cpp - Places tensors and emits kernels ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Codegen/Passes.h"

#include "Passes/Graphs.h"
#include "Schedules/Schedules.h"
#include "Tuning/Plan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CONVERTTOGPUPASS
#include "warpfold/Codegen/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {

/// A tensor in the workspace, and the last op that needs it.
struct Temporary {
  Type type;
  Operation *first;
  Operation *last;
  /// A result of `first`, or null for its scratch.
  Value tensor;
};

class Converter {
public:
  Converter(func::FuncOp graph, func::FuncOp host)
      : graph(graph), program(graph->getParentOfType<ModuleOp>(), &host.front(),
                              getSymbols(graph)),
        host(host) {}

  LogicalResult run();

private:
  void placeArguments();
  LogicalResult addFusion(FusionOp fusion);
  void placeTemporaries();
  Storage getStorage(Value tensor);

  func::FuncOp graph;
  Program program;
  func::FuncOp host;
  /// The fusions that have something to compute.
  std::deque<FusionAnalysis> fusions;
  DenseMap<Operation *, Storage> scratches;
  DenseMap<Value, Storage> storages;
  SmallVector<Temporary> temporaries;
};

} // namespace

static Value skipReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

static Operation *findLastUser(Value tensor) {
  Operation *last = tensor.getDefiningOp();
  for (Operation *user : tensor.getUsers()) {
    if (auto reshape = dyn_cast<ReshapeOp>(user))
      user = findLastUser(reshape);
    if (last->isBeforeInBlock(user))
      last = user;
  }
  return last;
}

/// Returns a buffer that holds `tensor` at its largest.
static MemRefType getBufferType(Type tensor, ArrayRef<SymbolAttr> symbols,
                                DenseI64ArrayAttr strides = {}) {
  SmallVector<int64_t> shape = getMaxShape(tensor, symbols);
  int64_t elements = llvm::product_of(shape);
  if (strides && elements != 0) {
    elements = 1;
    for (auto [extent, stride] : llvm::zip_equal(shape, strides.asArrayRef()))
      elements += (extent - 1) * stride;
  }
  return MemRefType::get(elements,
                         getStorageType(getElementTypeOrSelf(tensor)));
}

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
                       attributes))
    types.push_back(getBufferType(
        type, symbols,
        known ? known.getAs<DenseI64ArrayAttr>(kStridesAttr) : nullptr));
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

void Converter::placeArguments() {
  SmallVector<Value> tensors(graph.getArguments());
  llvm::append_range(tensors, graph.front().back().getOperands());
  for (auto [position, tensor] : llvm::enumerate(tensors))
    storages[skipReshapes(tensor)] = {
        host.getArgument(position), getAlignment(host.getArgAttrDict(position)),
        host.getArgAttrOfType<DenseI64ArrayAttr>(position, kStridesAttr)};
}

LogicalResult Converter::addFusion(FusionOp fusion) {
  for (Value result : fusion.getResults())
    if (!storages.contains(result))
      temporaries.push_back(
          {result.getType(), fusion, findLastUser(result), result});
  if (isEmpty(fusion.getResult(0)))
    return success();

  FailureOr<FusionAnalysis> analysis = FusionAnalysis::create(fusion);
  if (failed(analysis) || failed(verifySchedule(*analysis)))
    return failure();
  fusions.push_back(std::move(*analysis));
  if (auto blas = dyn_cast<BlasAttr>(fusion.getScheduleAttr()))
    if (Type type = getScratchType(fusions.back(), blas))
      temporaries.push_back({type, fusion, fusion, Value()});
  return success();
}

/// Tensors that are never alive together share a slot. Slots lie end to end, so
/// that their offsets follow the symbols.
void Converter::placeTemporaries() {
  constexpr int64_t kSlotAlignment = 256;
  struct Slot {
    Index bytes;
    SmallVector<const Temporary *> tenants;
  };
  SmallVector<Slot> slots;
  for (const Temporary &temporary : temporaries) {
    Index bytes = product(program.getExtents(temporary.type)) *
                  getElementBytes(getElementTypeOrSelf(temporary.type));
    auto getMisfit = [&](const Slot &slot) {
      bool isFree = slot.tenants.back()->last->isBeforeInBlock(temporary.first);
      return isFree ? std::abs(slot.bytes.getMax() - bytes.getMax())
                    : INT64_MAX;
    };
    Slot *best =
        llvm::min_element(slots, [&](const Slot &lhs, const Slot &rhs) {
          return getMisfit(lhs) < getMisfit(rhs);
        });
    if (best == slots.end() || getMisfit(*best) == INT64_MAX)
      best = &slots.emplace_back();
    best->bytes = maximum(best->bytes, bytes);
    best->tenants.push_back(&temporary);
  }
  if (slots.empty())
    return;

  SmallVector<Index> offsets = {0};
  for (const Slot &slot : slots)
    offsets.push_back(offsets.back() +
                      ceilDiv(slot.bytes, kSlotAlignment) * kSlotAlignment);
  IndexBuilder &builder = program.getBuilder();
  Value workspace = memref::AllocOp::create(
      builder, MemRefType::get(ShapedType::kDynamic, builder.getI8Type()),
      program.emit(offsets.back()));
  for (auto [slot, offset] : llvm::zip(slots, offsets))
    for (const Temporary *tenant : slot.tenants)
      (tenant->tensor ? storages[tenant->tensor] : scratches[tenant->first])
          .memref = memref::ViewOp::create(
          builder, getBufferType(tenant->type, program.getSymbols()), workspace,
          program.emit(offset), ValueRange());
}

Storage Converter::getStorage(Value tensor) {
  tensor = skipReshapes(tensor);
  if (auto constant = tensor.getDefiningOp<ConstantOp>())
    return program.getConstant(constant.getValue());
  return storages.at(tensor);
}

LogicalResult Converter::run() {
  placeArguments();
  for (Operation &op : graph.front().without_terminator()) {
    if (auto fusion = dyn_cast<FusionOp>(op)) {
      if (failed(addFusion(fusion)))
        return failure();
    } else if (!isa<ConstantOp, ReshapeOp>(op)) {
      return op.emitOpError("must be lowered and fused before wf-to-gpu");
    }
  }
  placeTemporaries();

  for (const FusionAnalysis &analysis : fusions) {
    FusionOp fusion = analysis.getFusion();
    auto place = [&](ValueRange tensors) {
      return llvm::map_to_vector(tensors,
                                 [&](Value v) { return getStorage(v); });
    };
    PlacedFusion placed = {program, analysis, place(fusion.getInputs()),
                           place(fusion.getResults()),
                           scratches.lookup(fusion)};
    TypeSwitch<Attribute>(fusion.getScheduleAttr())
        .Case<BlasAttr, LoopAttr, ScatterAttr, StagedAttr>(
            [&](auto schedule) { emitSchedule(placed, schedule); });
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
