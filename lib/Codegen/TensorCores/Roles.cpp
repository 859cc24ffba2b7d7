//===- Roles.cpp - Warps that run different code --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/Roles.h"

#include "TensorCores/Panel.h"
#include "warpfold/Tile/TileOps.h"

using namespace mlir;
using namespace mlir::wf;

void wf::emitRoles(KernelBuilder &kernel, ArrayRef<Role> roles,
                   int64_t launchRegisters) {
  auto list = [&](int64_t Role::*field) {
    return kernel.getDenseI64ArrayAttr(
        llvm::map_to_vector(roles, std::mem_fn(field)));
  };
  auto op = tile::RolesOp::create(
      kernel, list(&Role::warps),
      roles.front().registers ? list(&Role::registers) : nullptr,
      kernel.getI64IntegerAttr(launchRegisters), roles.size());
  int64_t first = 0;
  for (auto [role, region] : llvm::zip_equal(roles, op.getRoles())) {
    OpBuilder::InsertionGuard guard(kernel);
    kernel.createBlock(&region, {}, kernel.getI32Type(), kernel.getLoc());
    int64_t size = role.warps * kWarpThreads;
    role.emit(kernel.wrap(region.getArgument(0), 0, role.warps - 1),
              {kernel.assume(kernel.getThreadId() - first, 0, size - 1), size});
    first += size;
  }
}

void wf::emitOnOneThread(KernelBuilder &kernel, Index warp,
                         function_ref<void()> body) {
  kernel.when(Condition::less(warp, 1), [&] {
    kernel.when(tile::ElectOp::create(kernel, kernel.getI1Type()), body);
  });
}
