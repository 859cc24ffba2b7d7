//===- Roles.h - Warps that run different code ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TENSORCORES_ROLES_H
#define WARPFOLD_LIB_CODEGEN_TENSORCORES_ROLES_H

#include "Kernel/KernelBuilder.h"

namespace mlir::wf {

/// Some of a block's threads, and the present one's place among them.
struct Team {
  Index member;
  int64_t size;
};

struct Role {
  /// `registers` is what each thread trades its own for, or 0 for no trade.
  int64_t warps, registers;
  /// Takes the warp's number within the role.
  std::function<void(Index, Team)> emit;
};

/// Gives consecutive warps of the block to each role.
void emitRoles(KernelBuilder &kernel, ArrayRef<Role> roles,
               int64_t launchRegisters);

/// Runs `body` on one thread of a role.
void emitOnOneThread(KernelBuilder &kernel, Index warp,
                     function_ref<void()> body);

/// Returns the registers of each thread, if `warps` share a multiprocessor.
/// Each of its four schedulers has 512 for a lane.
inline int64_t countRegisters(int64_t warps) {
  return std::min<int64_t>(512 / llvm::divideCeilSigned(warps, 4) / 8 * 8, 255);
}

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TENSORCORES_ROLES_H
