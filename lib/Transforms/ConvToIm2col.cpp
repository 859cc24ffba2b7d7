//===- ConvToIm2col.cpp - Convolution as a matrix product -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "warpfold/Transforms/Passes.h"

#include "Utils.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::wf {
#define GEN_PASS_DEF_CONVTOIM2COLPASS
#include "warpfold/Transforms/Passes.h.inc"
} // namespace mlir::wf

using namespace mlir;
using namespace mlir::wf;

namespace {
/// Rewrites one convolution.
class ConvRewriter {
public:
  explicit ConvRewriter(ConvOp op);

  LogicalResult rewrite();

private:
  Value multiplyChannelsLast(Value columns, Value filter);
  Value multiplyChannelsFirst(Value columns, Value filter);
  FailureOr<Value> makeColumns(Value image, StringRef layout, int64_t tapAxis);
  Value transpose(Value value, StringRef from, StringRef to);

  /// Returns the result's extents along the axes that `letters` name.
  Extents getResultExtents(StringRef letters) {
    Extents all = getExtents(op.getType());
    return llvm::map_to_vector(
        letters, [&](char letter) { return all[op.getLayout().find(letter)]; });
  }
  AffineExpr countResults(StringRef letters) {
    return multiplyExtents(op.getContext(), getResultExtents(letters));
  }

  ConvOp op;
  ImplicitLocOpBuilder builder;
  /// The spatial letters and their windows, in the order of the input.
  std::string spatial;
  SmallVector<AxisWindow> windows;
  /// How many products make one output.
  AffineExpr depth;
};
} // namespace

ConvRewriter::ConvRewriter(ConvOp op)
    : op(op), builder(op.getLoc(), op),
      windows(op.getWindow().getAxisWindows()) {
  llvm::sort(windows, [](const AxisWindow &lhs, const AxisWindow &rhs) {
    return lhs.axis < rhs.axis;
  });
  for (const AxisWindow &window : windows)
    spatial += op.getLayout()[window.axis];
  Extents filter = getExtents(op.getFilter().getType());
  filter.erase(filter.begin() + op.getFilterLayout().find('o'));
  depth = multiplyExtents(op.getContext(), filter);
}

Value ConvRewriter::transpose(Value value, StringRef from, StringRef to) {
  return wf::transpose(builder, value, getPermutation(from, to));
}

FailureOr<Value> ConvRewriter::makeColumns(Value image, StringRef layout,
                                           int64_t tapAxis) {
  if (llvm::all_of(windows, isPointwise))
    return image;
  for (auto [window, letter] : llvm::zip_equal(windows, spatial))
    window.axis = layout.find(letter);
  Value columns = Im2colOp::create(
      builder, image, WindowAttr::get(op.getContext(), windows), tapAxis);
  if (failed(verifyTensorType(
          [&] { return op.emitOpError("has too large a matrix of columns: "); },
          columns.getType(), getSymbols(op))))
    return failure();
  return columns;
}

Value ConvRewriter::multiplyChannelsLast(Value columns, Value filter) {
  Value lhs = reshape(builder, columns, {countResults("n" + spatial), depth});
  Value rhs = reshape(builder, filter, {countResults("c"), depth});
  return MatmulOp::create(builder, lhs, rhs, /*transpose_lhs=*/false,
                          /*transpose_rhs=*/true, op.getAllowTf32());
}

Value ConvRewriter::multiplyChannelsFirst(Value columns, Value filter) {
  uint64_t groups = op.getGroups();
  Extents filterExtents = {countResults("c").floorDiv(groups), depth};
  Extents columnExtents = {countResults("n"), depth, countResults(spatial)};
  if (groups != 1) {
    AffineExpr extent = builder.getAffineConstantExpr(groups);
    filterExtents.insert(filterExtents.begin(), extent);
    columnExtents.insert(columnExtents.begin() + 1, extent);
  }
  Value rhs = reshape(builder, columns, columnExtents);
  Value lhs = reshape(builder, filter, filterExtents);
  return MatmulOp::create(builder, lhs, rhs, /*transpose_lhs=*/false,
                          /*transpose_rhs=*/false, op.getAllowTf32());
}

LogicalResult ConvRewriter::rewrite() {
  ConvLayouts layouts = getLoweredLayouts(op.getLayout(), op.getGroups());
  StringRef layout = layouts.image;
  bool channelsLast = layout.ends_with("c") && op.getGroups() == 1;

  Value image = transpose(op.getInput(), op.getLayout(), layout);
  Value filter =
      transpose(op.getFilter(), op.getFilterLayout(), layouts.filter);
  FailureOr<Value> columns =
      makeColumns(image, layout, channelsLast ? layout.size() - 1 : 2);
  if (failed(columns))
    return failure();
  Value product = channelsLast ? multiplyChannelsLast(*columns, filter)
                               : multiplyChannelsFirst(*columns, filter);
  Value result = reshape(builder, product, getResultExtents(layout));
  op.replaceAllUsesWith(transpose(result, layout, op.getLayout()));
  op.erase();
  return success();
}

namespace {
struct ConvToIm2colPass : wf::impl::ConvToIm2colPassBase<ConvToIm2colPass> {
  void runOnOperation() override {
    WalkResult walk = getOperation().walk(
        [](ConvOp op) { return WalkResult(ConvRewriter(op).rewrite()); });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
