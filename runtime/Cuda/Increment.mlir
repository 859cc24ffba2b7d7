//===- Increment.mlir - The kernel that counts runs -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

llvm.func @increment(%counter: !llvm.ptr<1>) attributes {nvvm.kernel} {
  %one = arith.constant 1 : i64
  %old = llvm.load %counter {alignment = 8} : !llvm.ptr<1> -> i64
  %new = arith.addi %old, %one : i64
  llvm.store %new, %counter {alignment = 8} : i64, !llvm.ptr<1>
  llvm.return
}
