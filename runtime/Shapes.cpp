//===- Shapes.cpp - A module's sizes for one call -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Shapes.h"

#include "runtime/ElementTypes.h"
#include "runtime/Error.h"

#include <algorithm>

using namespace warpfold;
using namespace warpfold::runtime;

Shapes::Shapes(const Module &module)
    : module(module), symbols(module.symbols.size()),
      symbolSources(symbols.size()), values(module.contents.exprs.size()),
      layouts(module.parameters.size()), layoutBytes(layouts.size()) {}

//===----------------------------------------------------------------------===//
// The call against the signature
//===----------------------------------------------------------------------===//

static std::string describeType(DLDataType dtype) {
  for (const ElementTypeInfo &type : kElementTypes)
    if (type.matches(dtype))
      return type.name;
  if (dtype.code == kDLUInt && dtype.lanes == 1)
    return concat("u", +dtype.bits);
  return concat("(DLPack code ", +dtype.code, ", bits ", +dtype.bits,
                ", lanes ", dtype.lanes, ")");
}

static std::string describeShape(std::span<const int64_t> extents) {
  std::string text;
  for (int64_t extent : extents)
    text += concat(text.empty() ? "" : ", ", extent);
  return "[" + text + "]";
}

static void checkCount(size_t actual, size_t expected, const char *role) {
  if (actual != expected)
    failCall("the module has ", expected, " ", role, expected == 1 ? "" : "s",
             ", but the call has ", actual);
}

static void checkTypeAndRank(const Parameter &parameter,
                             const DLTensor &tensor) {
  const ElementTypeInfo &type = getInfo(parameter.tensor->type);
  if (!type.matches(tensor.dtype))
    failCall(parameter.title, " has element type ", describeType(tensor.dtype),
             ", expected ", type.name);
  if (tensor.ndim != parameter.info.rank)
    failCall(parameter.title, " has rank ", tensor.ndim, ", expected ",
             parameter.info.rank);
  if (tensor.ndim > 0 && !tensor.shape)
    failCall(parameter.title, " has a null shape");
}

void Shapes::bindSymbols(const Parameter &parameter, const DLTensor &input) {
  for (int axis = 0; axis < input.ndim; ++axis) {
    int32_t index = parameter.symbols[axis];
    if (index < 0)
      continue;
    const WfSymbolInfo &symbol = module.symbols[index];
    int64_t extent = input.shape[axis];
    auto refuse = [&](const auto &...expected) {
      failCall(parameter.title, " has ", symbol.name, " = ", extent,
               " on axis ", axis, ", expected ", expected...);
    };
    if (const Parameter *source = symbolSources[index]) {
      if (extent != symbols[index])
        refuse(symbols[index], " as in ", source->title);
      continue;
    }
    if (extent < symbol.min || extent > symbol.max)
      refuse(symbol.min, "..", symbol.max);
    if (extent % symbol.multipleOf != 0)
      refuse("a multiple of ", symbol.multipleOf);
    isCurrent &= extent == symbols[index];
    symbols[index] = extent;
    symbolSources[index] = &parameter;
  }
}

void Shapes::checkExtents(size_t position, const DLTensor &tensor) const {
  std::span<const int64_t> actual(tensor.shape, tensor.ndim);
  const std::vector<int64_t> &expected = layouts[position].extents;
  if (!std::ranges::equal(actual, expected))
    failCall(module.parameters[position].title, " has shape ",
             describeShape(actual), ", expected ", describeShape(expected));
}

void Shapes::bindInputs(std::span<const DLTensor> inputs) {
  checkCount(inputs.size(), module.getNumInputs(), "input");
  std::ranges::fill(symbolSources, nullptr);
  for (size_t i = 0; i < inputs.size(); ++i) {
    checkTypeAndRank(module.parameters[i], inputs[i]);
    bindSymbols(module.parameters[i], inputs[i]);
  }
  if (!isCurrent)
    evaluate();
  for (size_t i = 0; i < inputs.size(); ++i)
    checkExtents(i, inputs[i]);
}

void Shapes::checkOutputCount(size_t count) const {
  checkCount(count, module.getNumOutputs(), "output");
}

void Shapes::checkOutputs(std::span<const DLTensor> outputs) const {
  checkOutputCount(outputs.size());
  size_t position = module.getNumInputs();
  for (const DLTensor &output : outputs) {
    checkTypeAndRank(module.parameters[position], output);
    checkExtents(position++, output);
  }
}

//===----------------------------------------------------------------------===//
// The steps against their buffers
//===----------------------------------------------------------------------===//

void Shapes::evaluateLayout(size_t position) {
  const Parameter &parameter = module.parameters[position];
  auto evaluateAll = [&](const std::vector<uint32_t> &exprs,
                         std::vector<int64_t> &results) {
    results.clear();
    for (uint32_t expr : exprs) {
      if (values[expr] < 0)
        failModule(parameter.title, " has a negative extent or stride");
      results.push_back(values[expr]);
    }
  };
  Layout &layout = layouts[position];
  layout.elementBytes = getInfo(parameter.tensor->type).getBytes();
  evaluateAll(parameter.tensor->extents, layout.extents);
  evaluateAll(parameter.tensor->strides, layout.strides);
  std::optional<Footprint> footprint = layout.getFootprint();
  if (!footprint)
    failModule("the size of ", parameter.title, " overflows 64 bits");
  layoutBytes[position] = footprint->end;
}

void Shapes::checkBuffer(const format::Buffer &buffer, size_t step) const {
  int64_t capacity = 0, wordBytes = 1;
  switch (buffer.storage()) {
  case format::Storage::Input:
  case format::Storage::Output:
    capacity = layoutBytes[module.getPosition(buffer)];
    break;
  case format::Storage::Workspace:
    capacity = getWorkspaceBytes();
    break;
  case format::Storage::Constants:
    capacity = module.constants.size();
    break;
  case format::Storage::Flags:
    wordBytes = sizeof(Flag);
    capacity = wordBytes * module.contents.checks.size();
    break;
  case format::Storage::State:
    wordBytes = sizeof(uint64_t);
    capacity = sizeof(RunState);
    break;
  }
  int64_t offset = values[buffer.offset()], size = values[buffer.size()];
  if (offset < 0 || size < 0 || (size > 0 && size > capacity - offset) ||
      (offset | size) % wordBytes != 0)
    failModule("step ", step, " uses ", size, " bytes at offset ", offset,
               " of a buffer of ", capacity);
}

void Shapes::checkLaunch(const format::LaunchT &launch, size_t step) const {
  int64_t x = values[launch.grid.x()], y = values[launch.grid.y()],
          z = values[launch.grid.z()];
  if (std::min({x, y, z}) < 0 ||
      (x && y && z && (x > INT32_MAX || std::max(y, z) > UINT16_MAX)))
    failModule("step ", step, " has a grid of ", x, "x", y, "x", z, " blocks");
  for (const auto &map : launch.tensor_maps)
    checkBuffer(map->buffer, step);
  for (const format::Argument &argument : launch.arguments) {
    if (argument.kind() == format::ArgumentKind::Buffer) {
      checkBuffer(argument.buffer(), step);
    } else if (argument.kind() == format::ArgumentKind::I32) {
      int64_t value = values[argument.scalar()];
      if (value < INT32_MIN || value > UINT32_MAX)
        failModule("step ", step, " passes ", value, " as 32 bits");
    }
  }
}

void Shapes::checkGemm(const format::GemmT &gemm, size_t step) const {
  int64_t m = values[gemm.m], n = values[gemm.n], k = values[gemm.k],
          batch = values[gemm.batch];
  int64_t elementBytes = getInfo(gemm.type).getBytes();
  auto checkMatrix = [&](char name, const format::Matrix &matrix, int64_t rows,
                         int64_t columns, bool transpose) {
    if (transpose)
      std::swap(rows, columns);
    checkBuffer(matrix.buffer(), step);
    int64_t rowStride = values[matrix.leading_dimension()];
    int64_t batchStride = values[matrix.batch_stride()];
    if (std::min({rows, columns, batch, batchStride}) < 0 ||
        rowStride < columns ||
        values[matrix.buffer().offset()] % elementBytes != 0)
      failModule("matrix ", name, " of step ", step, " has an invalid layout");
    if (m == 0 || n == 0)
      return;
    const int64_t extents[] = {batch, rows, columns};
    const int64_t strides[] = {batchStride, rowStride, 1};
    std::optional<Footprint> footprint =
        computeFootprint(elementBytes, extents, strides);
    if (!footprint || footprint->end > values[matrix.buffer().size()])
      failModule("matrix ", name, " of step ", step, " overruns its buffer");
    if (&matrix == &gemm.c && mayOverlap(extents, strides))
      failModule("the results of step ", step, " overlap");
  };
  checkMatrix('A', gemm.a, m, k, gemm.transpose_a);
  checkMatrix('B', gemm.b, k, n, gemm.transpose_b);
  checkMatrix('C', gemm.c, m, n, false);
}

void Shapes::evaluate() {
  ++version;
  evaluateExprs(module.contents.exprs, symbols, values);
  if (getWorkspaceBytes() < 0)
    failModule("its workspace has a negative size");
  for (size_t i = 0; i < layouts.size(); ++i)
    evaluateLayout(i);
  for (size_t i = 0; i < module.contents.steps.size(); ++i) {
    const format::ActionUnion &action = module.contents.steps[i]->action;
    if (const format::LaunchT *launch = action.AsLaunch())
      checkLaunch(*launch, i);
    else
      checkGemm(*action.AsGemm(), i);
  }
  isCurrent = true;
}
