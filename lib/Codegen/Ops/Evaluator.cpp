//===- Evaluator.cpp - Computes elements of a fusion's tensors ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops/Evaluator.h"

#include "Ops/Scalars.h"

#include "mlir/IR/TypeUtilities.h"

#include "warpfold/Codegen/Passes.h"

using namespace mlir;
using namespace mlir::wf;

#include "KernelOpInterface.cpp.inc"

namespace {
template <typename Op>
struct KernelModel : KernelOpInterface::ExternalModel<KernelModel<Op>, Op> {};
} // namespace

template <typename... Ops>
static void attachModels(MLIRContext *context, WfDialect *) {
  auto attach = [&]<typename Op>(Op) {
    if constexpr (Op::template hasTrait<TensorOpInterface::Trait>() &&
                  !Op::template hasTrait<NoEmitter>())
      Op::template attachInterface<KernelModel<Op>>(*context);
  };
  (attach(Ops()), ...);
}

void wf::registerKernelOpModels(DialectRegistry &registry) {
  registry.addExtension(&attachModels<
#define GET_OP_LIST
#include "warpfold/Dialect/WfOps.cpp.inc"
                        >);
}

static void *getKey(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  return op ? op : tensor.getAsOpaquePointer();
}

void Evaluator::provide(Value tensor, const Point &point, Value value) {
  auto result = dyn_cast<OpResult>(tensor);
  SmallVector<Value, 2> &slot = known[getKey(tensor)][point];
  slot.resize(result ? result.getOwner()->getNumResults() : 1, value);
  slot[result ? result.getResultNumber() : 0] = value;
}

Values Evaluator::evaluate(Value tensor, ArrayRef<Point> points) {
  if (Buffer *buffer = buffers.lookup(tensor)) {
    if (auto given = known.find(tensor.getAsOpaquePointer());
        given != known.end() && llvm::all_of(points, [&](const Point &point) {
          return given->second.contains(point);
        }))
      return llvm::map_to_vector(points, [&](const Point &point) {
        return given->second[point].front();
      });
    Values values = buffer->load(points);
    for (Value &value : values)
      value = convert(kernel, value, buffer->getElementType(),
                      getElementTypeOrSelf(tensor));
    return values;
  }

  auto result = cast<OpResult>(tensor);
  Operation *op = result.getOwner();
  auto &elements = known[op];
  auto missing = llvm::filter_to_vector(points, [&](const Point &point) {
    auto entry = elements.find(point);
    return entry == elements.end() ||
           !llvm::all_of(entry->second,
                         [&](Value value) { return kernel.isVisible(value); });
  });
  llvm::sort(missing);
  missing.erase(llvm::unique(missing), missing.end());

  if (!missing.empty()) {
    Location outer = kernel.getLoc();
    kernel.setLoc(op->getLoc());
    Values values = cast<KernelOpInterface>(op).emitElements(*this, missing);
    kernel.setLoc(outer);
    for (auto [i, point] : llvm::enumerate(missing)) {
      SmallVector<Value, 2> &slot = elements[point];
      slot.clear();
      for (size_t at = i; at < values.size(); at += missing.size())
        slot.push_back(values[at]);
    }
  }
  return llvm::map_to_vector(points, [&](const Point &point) {
    return elements[point][result.getResultNumber()];
  });
}

Values Evaluator::evaluateBroadcast(Value tensor, ArrayRef<Point> points) {
  Point extents = kernel.getExtents(tensor);
  return evaluate(tensor, llvm::map_to_vector(points, [&](const Point &point) {
                    return getBroadcastPoint(point, extents);
                  }));
}

Index Evaluator::getStart(const Band &band, Index output) {
  if (auto [start, witness] = starts.lookup({&band, output});
      kernel.isVisible(witness))
    return start;

  Index start = band.getStart(kernel, output);
  auto entry = promises.find(&band);
  if (entry == promises.end())
    return start;
  auto [outputs, inputs] = entry->second;
  if (!band.hasDenseRows() ||
      !Condition::within(output - outputs.origin, outputs.extent).always())
    return start;
  Index local = start - inputs.origin;
  int64_t last = inputs.extent - band.getNumTaps();
  if (Condition::within(local, inputs.extent).always())
    return start;
  Value witness = kernel.emit(local, kernel.getI32Type());
  start = inputs.origin + kernel.wrap(witness, 0, last);
  starts[{&band, output}] = {start, witness};
  return start;
}

int64_t Evaluator::countTaps(Value tensor) const {
  return analysis.countTaps(tensor,
                            [&](Value each) { return buffers.contains(each); });
}
