//===- Array.h - Tensors to compute on ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_REFERENCE_ARRAY_H
#define WARPFOLD_LIB_REFERENCE_ARRAY_H

#include "warpfold/Reference/Interpreter.h"

#include "mlir/IR/Value.h"
#include "llvm/ADT/APInt.h"

namespace mlir::wf::reference {

/// Returns a tensor of zeros.
HostTensor makeTensor(RankedTensorType type);

APInt getElement(const HostTensor &tensor, size_t position);
void setElement(HostTensor &tensor, size_t position, const APInt &bits);

/// Extends by the sign, unless `type` is unsigned or `i1`.
int64_t toInteger(const APInt &bits, Type type);

double toReal(const APInt &bits, Type type);

/// Converts as `wf.cast` does.
APInt fromReal(double value, Type type);

/// Truncates and saturates. NaN becomes 0.
APInt saturate(double value, unsigned width, bool isUnsigned);

/// Gives the bits of a result from the bits of its op's operands.
using ScalarFunction = std::function<APInt(ArrayRef<APInt>)>;

/// Returns null for an op that has no definition here.
ScalarFunction getScalarFunction(OpResult result);

/// A coordinate for each axis.
using Point = SmallVector<int64_t, 8>;

/// Returns the row-major position of `point`.
inline int64_t getPosition(ArrayRef<int64_t> point, ArrayRef<int64_t> shape) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + point[axis];
  return position;
}

/// Returns the entries of `list` at `axes`, in that order.
inline Point pick(ArrayRef<int64_t> list, ArrayRef<int64_t> axes) {
  Point picked;
  for (int64_t axis : axes)
    picked.push_back(list[axis]);
  return picked;
}

/// Returns the point of `shape` that NumPy's broadcasting reads for `point`.
inline Point unbroadcast(ArrayRef<int64_t> point, ArrayRef<int64_t> shape) {
  Point source(point.take_back(shape.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1)
      source[axis] = 0;
  return source;
}

/// Visits the points of `shape` in row-major order.
inline void forEachPoint(ArrayRef<int64_t> shape,
                         function_ref<void(const Point &)> visit) {
  if (llvm::is_contained(shape, 0))
    return;
  Point point(shape.size(), 0);
  while (true) {
    visit(point);
    size_t axis = shape.size();
    for (; axis > 0 && ++point[axis - 1] == shape[axis - 1]; --axis)
      point[axis - 1] = 0;
    if (axis == 0)
      return;
  }
}

/// Widened elements: floats as `double`, or anything as 64 bits.
template <typename T>
struct Array {
  explicit Array(ArrayRef<int64_t> shape, T fill = 0)
      : shape(shape), elements(ShapedType::getNumElements(shape), fill) {}

  T &operator[](ArrayRef<int64_t> point) {
    return elements[getPosition(point, shape)];
  }
  T operator[](ArrayRef<int64_t> point) const {
    return elements[getPosition(point, shape)];
  }

  Point shape;
  std::vector<T> elements;
};

/// As `double`, gives the values of numbers. As an integer type, gives the
/// values of integers and the bits of floats.
template <typename T>
Array<T> load(const HostTensor &tensor) {
  Type element = tensor.type.getElementType();
  Array<T> array(tensor.type.getShape());
  for (size_t i = 0; i < array.elements.size(); ++i) {
    if constexpr (std::is_same_v<T, double>)
      array.elements[i] = toReal(getElement(tensor, i), element);
    else
      array.elements[i] = toInteger(getElement(tensor, i), element);
  }
  return array;
}

/// Undoes `load`. A `double` converts as in `wf.cast`, and an integer wraps.
template <typename T>
HostTensor store(const Array<T> &array, Type element) {
  HostTensor tensor = makeTensor(RankedTensorType::get(array.shape, element));
  unsigned width = element.getIntOrFloatBitWidth();
  for (size_t i = 0; i < array.elements.size(); ++i) {
    if constexpr (std::is_same_v<T, double>)
      setElement(tensor, i, fromReal(array.elements[i], element));
    else
      setElement(tensor, i, APInt(64, array.elements[i]).trunc(width));
  }
  return tensor;
}

} // namespace mlir::wf::reference

#endif // WARPFOLD_LIB_REFERENCE_ARRAY_H
