//===- Builder.cpp - The C API of the builder -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder/DLPack.h"
#include "Builder/GraphBuilder.h"
#include "Driver/Diagnostics.h"
#include "Result.h"
#include "warpfold/Dialect/Graph.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

using namespace mlir;
using namespace mlir::wf;

struct WfValue {
  Value value;
  std::vector<int64_t> extents;
};

struct WfGraph {
  WfGraph() { context.printOpOnDiagnostic(false); }

  /// Returns the first error of `action`, from which any others follow.
  std::optional<warpfold::Diagnostic> attempt(function_ref<void()> action) {
    std::optional<warpfold::Diagnostic> first;
    ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
      SourceError error(diagnostic, "");
      first =
          first.value_or(warpfold::Diagnostic{error.location, error.reason});
    });
    action();
    return first;
  }

  void change(function_ref<void()> action) {
    if (auto error = attempt(action))
      diagnostics.add(std::move(*error));
  }

  const WfValue *define(function_ref<Value()> action) {
    Value value;
    change([&] { value = action(); });
    if (!value)
      return nullptr;
    WfValue &defined = values.emplace_back(WfValue{value, {}});
    for (AffineExpr extent : getExtents(value))
      defined.extents.push_back(builder.extents.getNumber(extent));
    return &defined;
  }

  WfResult *query(function_ref<void(WfResult &)> action) {
    auto *result = new WfResult;
    if (auto error = attempt([&] { action(*result); }))
      result->addError("", std::move(*error));
    return result;
  }

  /// Gives null for a value that cannot be used. That is an error of its own
  /// unless it is what an earlier failure gave.
  Value unwrap(const WfValue *given) {
    if (given && given->value.getContext() == &context)
      return given->value;
    if (given || diagnostics.owned.empty())
      emitError(builder.getLocation(), "a value is not of this graph");
    return {};
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  GraphBuilder builder{&context};
  std::deque<WfValue> values;
  DiagnosticList diagnostics;
};

WfGraph *wfGraphCreate() { return new WfGraph; }

void wfGraphDestroy(WfGraph *graph) { delete graph; }

void wfGraphSetLocation(WfGraph *graph, const char *location) {
  graph->builder.setLocation(location);
}

int64_t wfGraphAddSymbol(WfGraph *graph, const char *name, int64_t min,
                         int64_t max, int64_t multipleOf) {
  // After a failure, any static extent lets the caller go on.
  int64_t extent = 1;
  graph->change([&] {
    extent = graph->builder.addSymbol(name, min, max, multipleOf).value_or(1);
  });
  return extent;
}

const WfValue *wfGraphAddInput(WfGraph *graph, const char *name,
                               WfTensorType type, const WfAttribute *attributes,
                               size_t numAttributes) {
  return graph->define([&] {
    return graph->builder.addInput(name, type, {attributes, numAttributes});
  });
}

const WfValue *wfGraphAddConstant(WfGraph *graph, WfTensorType type,
                                  const void *data, size_t size) {
  return graph->define([&] {
    return graph->builder.addConstant(type,
                                      {static_cast<const char *>(data), size});
  });
}

const WfValue *wfGraphLendConstant(WfGraph *graph, WfTensorType type,
                                   const void *data, size_t size,
                                   void (*release)(void *), void *owner) {
  return graph->define([&] {
    return graph->builder.addConstant(
        type, {static_cast<const char *>(data), size},
        {owner, release ? release : [](void *) {}});
  });
}

const WfValue *wfGraphAddOp(WfGraph *graph, const char *op,
                            const WfValue *const *operands, size_t numOperands,
                            const WfAttribute *attributes,
                            size_t numAttributes) {
  return graph->define([&] {
    SmallVector<Value> values;
    for (const WfValue *operand : ArrayRef(operands, numOperands))
      if (!values.emplace_back(graph->unwrap(operand)))
        return Value();
    return graph->builder.addOp(op, values, {attributes, numAttributes});
  });
}

void wfGraphAddOutput(WfGraph *graph, const char *name, const WfValue *value,
                      const WfAttribute *attributes, size_t numAttributes) {
  graph->change([&] {
    if (Value output = graph->unwrap(value))
      (void)graph->builder.addOutput(name, output, {attributes, numAttributes});
  });
}

WfTensorType wfValueGetType(const WfValue *value) {
  auto type = cast<ShapedType>(value->value.getType());
  return {getDLPackType(type.getElementType()),
          static_cast<int32_t>(type.getRank()), value->extents.data()};
}

const WfDiagnostic *wfGraphGetDiagnostics(const WfGraph *graph, size_t *count) {
  return graph->diagnostics.lend(count);
}

bool wfGraphCombineExtents(WfGraph *graph, int64_t lhs, char op, int64_t rhs,
                           int64_t *result) {
  std::optional<int64_t> number = graph->builder.extents.combine(lhs, op, rhs);
  if (number)
    *result = *number;
  return number.has_value();
}

char wfGraphSplitExtent(WfGraph *graph, int64_t extent, int64_t *lhs,
                        int64_t *rhs) {
  return graph->builder.extents.split(extent, *lhs, *rhs);
}

WfRange wfGraphGetRange(const WfGraph *graph, int64_t extent) {
  return wfGraphGetRangeWithin(graph, extent, nullptr);
}

WfRange wfGraphGetRangeWithin(const WfGraph *graph, int64_t extent,
                              const WfRange *symbols) {
  auto [min, max] = graph->builder.extents.getRange(extent, symbols);
  return {min, max};
}

WfResult *wfGraphCheckOp(WfGraph *graph, const char *op,
                         const WfTensorType *operands, size_t numOperands,
                         const WfAttribute *attributes, size_t numAttributes) {
  return graph->query([&](WfResult &) {
    (void)graph->builder.checkOp(op, {operands, numOperands},
                                 {attributes, numAttributes});
  });
}

WfResult *wfGraphFold(WfGraph *graph, const WfValue *value) {
  return graph->query([&](WfResult &result) {
    Value root = graph->unwrap(value);
    if (!root)
      emitError(graph->builder.getLocation(), "the value could not be built");
    else if (auto tensor = graph->builder.fold(root); succeeded(tensor))
      result.addTensor(std::move(*tensor));
  });
}

static WfResult *getSource(WfGraph *graph, bool detachesWeights) {
  return graph->query([&](WfResult &result) {
    for (const warpfold::Diagnostic &diagnostic : graph->diagnostics.owned)
      result.addError("", diagnostic);
    OwningOpRef<ModuleOp> module =
        result.error ? nullptr : graph->builder.getModule();
    if (module && detachesWeights)
      result.weights = detachWeights(*module);
    if (module)
      result.data = writeSource(*module).value_or("");
  });
}

WfResult *wfGraphGetSource(WfGraph *graph) {
  return getSource(graph, /*detachesWeights=*/false);
}

WfResult *wf::takeSource(WfGraph *graph) {
  return getSource(graph, /*detachesWeights=*/true);
}

WfResult *wfGraphGetKey(WfGraph *graph) {
  WfResult *key = takeSource(graph);
  std::string bytes = key->data.getBytes().str();
  for (const AsmResourceBlob &blob : llvm::make_second_range(key->weights))
    bytes += llvm::toStringRef(llvm::BLAKE3::hash(blob.getDataAs<uint8_t>()));
  key->data = std::move(bytes);
  attachWeights(&graph->context, std::move(key->weights));
  return key;
}
