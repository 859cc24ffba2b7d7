//===- Calls.cpp - Steps with their addresses and sizes filled in ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "runtime/Calls.h"

#include "runtime/ElementTypes.h"

using namespace warpfold;
using namespace warpfold::runtime;

bool runtime::isEmpty(const Call &call) {
  if (const auto *launch = std::get_if<LaunchCall>(&call))
    return !launch->grid[0] || !launch->grid[1] || !launch->grid[2];
  const auto &gemm = std::get<GemmCall>(call);
  return !gemm.m || !gemm.n || !gemm.batch;
}

size_t Turns::findWaiter(size_t position) const {
  size_t count = std::visit([](const auto &call) { return call.overlaps; },
                            calls[position]);
  return overlaps && count && !isEmpty(calls[position]) ? position + count + 1
                                                        : kNone;
}

std::optional<size_t> Turns::awaitAside() {
  if (position < deadline)
    return std::nullopt;
  size_t awaited = position - 1;
  for (deadline = kNone; findWaiter(awaited) > position; --awaited)
    deadline = std::min(deadline, findWaiter(awaited));
  return awaited;
}

std::optional<Turn> Turns::next() {
  while (position < calls.size() && isEmpty(calls[position]))
    ++position;
  if (position == calls.size())
    return std::nullopt;
  Turn turn = {position, isAside(position)};
  turn.previous = std::exchange(last[turn.isAside], position);
  if (turn.isAside) {
    turn.awaited = std::exchange(lastMain, std::nullopt);
    deadline = std::min(deadline, findWaiter(position));
  } else {
    turn.awaited = awaitAside();
    lastMain = position;
  }
  ++position;
  return turn;
}

CallList::CallList(const Module &module)
    : module(module), calls(module.contents.steps.size()) {}

std::byte *CallList::resolve(const format::Buffer &buffer,
                             const Shapes &shapes) const {
  std::byte *base;
  if (buffer.storage() == format::Storage::Workspace)
    base = addresses.workspace;
  else if (buffer.storage() == format::Storage::Constants)
    base = addresses.constants;
  else if (buffer.storage() == format::Storage::Flags)
    base = addresses.flags;
  else if (buffer.storage() == format::Storage::State)
    base = addresses.state;
  else
    base = addresses.parameters[module.getPosition(buffer)];
  // An empty range may start past the end of its storage.
  return shapes[buffer.size()] ? base + shapes[buffer.offset()] : base;
}

void CallList::resolve(const format::LaunchT &launch, const Shapes &shapes,
                       LaunchCall &call) const {
  call.kernel = launch.kernel;
  call.grid = {static_cast<uint32_t>(shapes[launch.grid.x()]),
               static_cast<uint32_t>(shapes[launch.grid.y()]),
               static_cast<uint32_t>(shapes[launch.grid.z()])};
  call.arguments.clear();
  call.tensorMaps.clear();
  for (const format::Argument &argument : launch.arguments) {
    const format::Buffer &buffer = argument.buffer();
    host::Argument resolved = {};
    if (argument.kind() == format::ArgumentKind::Buffer)
      resolved = {reinterpret_cast<int64_t>(resolve(buffer, shapes)),
                  shapes[buffer.size()]};
    else if (argument.kind() == format::ArgumentKind::TensorMap)
      call.tensorMaps.push_back(resolve(*launch.tensor_maps[argument.scalar()],
                                        call.arguments.size(), shapes));
    else
      resolved.value = shapes[argument.scalar()];
    call.arguments.push_back(resolved);
  }
}

TensorMapCall CallList::resolve(const format::TensorMapT &map, size_t position,
                                const Shapes &shapes) const {
  TensorMapCall call = {&map, position, resolve(map.buffer, shapes),
                        shapes[map.buffer.size()]};
  for (size_t i = 0; i < map.extents.size(); ++i)
    call.extents[i] = shapes[map.extents[i]];
  for (size_t i = 0; i < map.strides.size(); ++i)
    call.byteStrides[i] =
        uint64_t(shapes[map.strides[i]]) * getInfo(map.type).getBytes();
  return call;
}

GemmCall CallList::resolve(const format::GemmT &gemm,
                           const Shapes &shapes) const {
  auto getOperand = [&](const format::Matrix &matrix, bool transpose) {
    // cuBLAS refuses a leading dimension of zero even for an empty matrix.
    return GemmCall::Operand{
        resolve(matrix.buffer(), shapes),
        std::max<int64_t>(shapes[matrix.leading_dimension()], 1),
        shapes[matrix.batch_stride()], transpose};
  };
  // Read as column-major, each matrix is its transpose, and C' = B' A'.
  return {.type = gemm.type,
          .a = getOperand(gemm.b, gemm.transpose_b),
          .b = getOperand(gemm.a, gemm.transpose_a),
          .c = getOperand(gemm.c, false),
          .m = shapes[gemm.n],
          .n = shapes[gemm.m],
          .k = shapes[gemm.k],
          .batch = shapes[gemm.batch],
          .alpha = gemm.alpha,
          .beta = gemm.beta,
          .allowTf32 = gemm.allow_tf32};
}

void CallList::update(const Shapes &shapes, const Addresses &newAddresses) {
  if (shapesVersion == shapes.getVersion() && addresses == newAddresses)
    return;
  ++version;
  addresses = newAddresses;
  for (size_t i = 0; i < calls.size(); ++i) {
    const format::ActionUnion &action = module.contents.steps[i]->action;
    if (const format::LaunchT *launch = action.AsLaunch())
      resolve(*launch, shapes, std::get<LaunchCall>(calls[i]));
    else
      calls[i] = resolve(*action.AsGemm(), shapes);
    std::visit(
        [&](auto &call) { call.overlaps = module.contents.steps[i]->overlaps; },
        calls[i]);
  }
  shapesVersion = shapes.getVersion();
}
