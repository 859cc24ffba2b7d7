//===- GraphBuilder.h - A function under construction ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_BUILDER_GRAPHBUILDER_H
#define WARPFOLD_LIB_BUILDER_GRAPHBUILDER_H

#include "Builder/ExtentTable.h"
#include "warpfold/Reference/Interpreter.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::wf {

/// Builds a graph that is valid at every step. A request that would break it
/// changes nothing, and gives null or a failure after a diagnostic.
class GraphBuilder {
public:
  explicit GraphBuilder(MLIRContext *context);

  void setLocation(StringRef name);
  Location getLocation() const { return loc; }

  FailureOr<int64_t> addSymbol(StringRef name, int64_t min, int64_t max,
                               int64_t multipleOf);
  Value addInput(StringRef name, WfTensorType type,
                 ArrayRef<WfAttribute> attributes);
  /// With an `owner`, it may refer to the bytes instead of copying them.
  Value addConstant(WfTensorType type, ArrayRef<char> bytes,
                    std::shared_ptr<void> owner = nullptr);
  Value addOp(StringRef name, ValueRange operands,
              ArrayRef<WfAttribute> attributes);
  LogicalResult addOutput(StringRef name, Value value,
                          ArrayRef<WfAttribute> attributes);

  LogicalResult checkOp(StringRef name, ArrayRef<WfTensorType> operands,
                        ArrayRef<WfAttribute> attributes);
  FailureOr<HostTensor> fold(Value value);

  /// Returns the ops that the outputs need.
  OwningOpRef<ModuleOp> getModule();

  ExtentTable extents;

private:
  Type getCheckedType(WfTensorType type);
  DictionaryAttr describe(StringRef name, Type type,
                          ArrayRef<WfAttribute> attributes, bool isInput);

  OpBuilder builder;
  Location loc;
  /// Has no terminator, and its type is not kept current.
  OwningOpRef<func::FuncOp> function;
  SmallVector<DictionaryAttr> inputAttributes, outputAttributes;
  SmallVector<Value> outputs;
  /// Saves `fold` from going over a long chain again and again.
  DenseMap<Value, HostTensor> folded;
  size_t numResources = 0;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_BUILDER_GRAPHBUILDER_H
