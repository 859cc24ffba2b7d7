//===- Convolution.cpp - Columns and convolution --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ops.h"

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

template <>
Results reference::compute(Im2colOp op, const Frame &frame) {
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

template <>
Results reference::compute(Col2imOp op, const Frame &frame) {
  return frame.givesFloats() ? sumColumns<double>(op, frame)
                             : sumColumns<uint64_t>(op, frame);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// Adds up each product of a convolution in whichever of its three tensors is
/// the op's result.
template <typename T>
static HostTensor convolve(ConvOpInterface op, const Frame &frame) {
  Value result = op->getResult(0);
  auto get = [&](Value tensor) {
    return tensor == result ? Array<T>(frame.result.getShape())
                            : load<T>(frame[tensor]);
  };
  Array<T> image = get(op.getForwardInput());
  Array<T> filter = get(op.getForwardFilter());
  Array<T> outputs = get(op.getForwardOutput());
  bool givesImage = op.getForwardInput() == result;
  bool givesFilter = op.getForwardFilter() == result;

  StringRef layout = op.getLayout();
  StringRef filterLayout = op.getFilterLayout();
  size_t channelAxis = layout.find('c');
  size_t outAxis = filterLayout.find('o');
  size_t inAxis = filterLayout.find('i');
  SmallVector<AxisWindow> windows = op.getWindow().getAxisWindows();
  Point tapAxes;
  for (const AxisWindow &window : windows)
    tapAxes.push_back(std::ptrdiff_t(filterLayout.find(layout[window.axis])));
  int64_t groupInputs = filter.shape[inAxis];
  int64_t groupOutputs = filter.shape[outAxis] / op.getGroups();

  forEachPoint(outputs.shape, [&](const Point &output) {
    int64_t group = output[channelAxis] / groupOutputs;
    Point pixel = output;
    Point weight(filter.shape.size());
    weight[outAxis] = output[channelAxis];
    forEachPoint(pick(filter.shape, tapAxes), [&](const Point &tap) {
      bool inside = true;
      for (size_t i = 0; i < windows.size(); ++i) {
        const AxisWindow &window = windows[i];
        int64_t at = output[window.axis] * window.stride - window.padBegin +
                     tap[i] * window.dilation;
        inside = inside && at >= 0 && at < image.shape[window.axis];
        pixel[window.axis] = at;
        weight[tapAxes[i]] = tap[i];
      }
      for (int64_t channel = 0; channel < groupInputs; ++channel) {
        pixel[channelAxis] = group * groupInputs + channel;
        weight[inAxis] = channel;
        // Padding is zero, so an infinite factor makes NaN of it.
        if (givesFilter)
          filter[weight] += (inside ? image[pixel] : 0) * outputs[output];
        else if (!givesImage)
          outputs[output] += (inside ? image[pixel] : 0) * filter[weight];
        else if (inside)
          image[pixel] += outputs[output] * filter[weight];
      }
    });
  });
  return store(givesImage    ? image
               : givesFilter ? filter
                             : outputs,
               frame.result.getElementType());
}

template <>
Results reference::compute(ConvOp op, const Frame &frame) {
  return frame.givesFloats() ? convolve<double>(op, frame)
                             : convolve<uint64_t>(op, frame);
}

template <>
Results reference::compute(ConvInputGradOp op, const Frame &frame) {
  return convolve<double>(op, frame);
}

template <>
Results reference::compute(ConvFilterGradOp op, const Frame &frame) {
  return convolve<double>(op, frame);
}
