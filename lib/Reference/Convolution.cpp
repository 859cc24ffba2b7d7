//===- Convolution.cpp - Columns and convolution --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops.h"
#include "Windows.h"

using namespace mlir;
using namespace mlir::wf;
using namespace mlir::wf::reference;

using Tap = Windows::Tap;

// The ops that sum take `T` as `double` for floats, and as `uint64_t`, which
// wraps, for integers.
//===----------------------------------------------------------------------===//
// Columns
//===----------------------------------------------------------------------===//

/// Pairs each point of the columns that is not padding with its image point.
template <typename Op>
static void
forEachCopy(Op op, const Point &columnsShape, const Point &imageShape,
            function_ref<void(const Point &column, const Point &pixel)> visit) {
  size_t tapAxis = op.getTapAxis();
  Point outputs = columnsShape;
  outputs.erase(outputs.begin() + tapAxis);
  Windows windows(op.getWindow(), imageShape);
  forEachPoint(outputs, [&](const Point &output) {
    windows.forEachTap(output, [&](const Tap &tap) {
      Point column = output;
      column.insert(column.begin() + tapAxis, tap.number);
      visit(column, tap.input);
    });
  });
}

HostTensor reference::compute(Im2colOp op, const Frame &frame) {
  auto image = load<int64_t>(frame[op.getInput()]);
  Array<int64_t> columns(frame.result.getShape());
  forEachCopy(op, columns.shape, image.shape,
              [&](const Point &column, const Point &pixel) {
                columns[column] = image[pixel];
              });
  return store(columns, frame.result.getElementType());
}

template <typename T>
static HostTensor sumColumns(Col2imOp op, const Frame &frame) {
  auto columns = load<T>(frame[op.getColumns()]);
  Array<T> image(frame.result.getShape());
  forEachCopy(op, columns.shape, image.shape,
              [&](const Point &column, const Point &pixel) {
                image[pixel] += columns[column];
              });
  return store(image, frame.result.getElementType());
}

HostTensor reference::compute(Col2imOp op, const Frame &frame) {
  return frame.givesFloats() ? sumColumns<double>(op, frame)
                             : sumColumns<uint64_t>(op, frame);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// Visits each product of a convolution by its three points. The input's is
/// null in the padding.
static void
forEachProduct(ConvOpInterface op, const Point &outputShape,
               const Point &imageShape,
               function_ref<void(const Point &output, const Point *pixel,
                                 const Point &weight)>
                   visit) {
  StringRef layout = op.getLayout();
  StringRef filterLayout = op.getFilterLayout();
  size_t channelAxis = layout.find('c');
  size_t outAxis = filterLayout.find('o');
  size_t inAxis = filterLayout.find('i');
  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  Point tapAxes;
  for (const AxisWindow &window : windows)
    tapAxes.push_back(std::ptrdiff_t(filterLayout.find(layout[window.axis])));
  ArrayRef<int64_t> filterShape = op.getFilterType().getShape();
  int64_t groupInputs = filterShape[inAxis];
  int64_t groupOutputs = filterShape[outAxis] / op.getGroups();

  forEachPoint(outputShape, [&](const Point &output) {
    int64_t group = output[channelAxis] / groupOutputs;
    Point pixel = output;
    Point weight(filterShape.size());
    weight[outAxis] = output[channelAxis];
    forEachPoint(pick(filterShape, tapAxes), [&](const Point &tap) {
      bool inside = true;
      for (size_t i = 0; i < windows.size(); ++i) {
        const AxisWindow &window = windows[i];
        int64_t at = output[window.axis] * window.stride - window.padBegin +
                     tap[i] * window.dilation;
        inside = inside && at >= 0 && at < imageShape[window.axis];
        pixel[window.axis] = at;
        weight[tapAxes[i]] = tap[i];
      }
      for (int64_t channel = 0; channel < groupInputs; ++channel) {
        pixel[channelAxis] = group * groupInputs + channel;
        weight[inAxis] = channel;
        visit(output, inside ? &pixel : nullptr, weight);
      }
    });
  });
}

template <typename T>
static HostTensor convolve(ConvOp op, const Frame &frame) {
  auto image = load<T>(frame[op.getInput()]);
  auto filter = load<T>(frame[op.getFilter()]);
  Array<T> result(frame.result.getShape());
  forEachProduct(
      op, result.shape, image.shape,
      [&](const Point &output, const Point *pixel, const Point &weight) {
        // Padding is zero, so an infinite weight makes NaN of it.
        result[output] += (pixel ? image[*pixel] : 0) * filter[weight];
      });
  return store(result, frame.result.getElementType());
}

HostTensor reference::compute(ConvOp op, const Frame &frame) {
  return frame.givesFloats() ? convolve<double>(op, frame)
                             : convolve<uint64_t>(op, frame);
}

HostTensor reference::compute(ConvInputGradOp op, const Frame &frame) {
  auto gradient = load<double>(frame[op.getGradient()]);
  auto filter = load<double>(frame[op.getFilter()]);
  Array<double> image(frame.result.getShape());
  forEachProduct(
      op, gradient.shape, image.shape,
      [&](const Point &output, const Point *pixel, const Point &weight) {
        if (pixel)
          image[*pixel] += gradient[output] * filter[weight];
      });
  return store(image, frame.result.getElementType());
}

HostTensor reference::compute(ConvFilterGradOp op, const Frame &frame) {
  auto image = load<double>(frame[op.getInput()]);
  auto gradient = load<double>(frame[op.getGradient()]);
  Array<double> filter(frame.result.getShape());
  forEachProduct(
      op, gradient.shape, image.shape,
      [&](const Point &output, const Point *pixel, const Point &weight) {
        filter[weight] += (pixel ? image[*pixel] : 0) * gradient[output];
      });
  return store(filter, frame.result.getElementType());
}
