//===- Passes.td - Passes on arith code -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_ARITH_PASSES_TD
#define WARPFOLD_ARITH_PASSES_TD

include "mlir/Pass/PassBase.td"

def ReduceDivisionPass : Pass<"wf-reduce-division"> {
  let summary = "Replaces integer division by the cheapest exact arithmetic";
  let description = [{
    Rewrites `divui`, `remui`, `ceildivui`, `divsi`, `remsi`, `floordivsi` and
    `ceildivsi` on integers, `index` (taken as 64 bits) and vectors of them, using
    the ranges that integer range analysis finds for their operands.

    - A quotient that the ranges decide becomes a constant.
    - A division whose operands fit in 32 bits is done in 32 bits.
    - A division by a constant becomes a shift, a comparison, or a multiplication
      and a shift. None is left. As in `wf.map`, a division by zero gives 0 and
      its remainder is the dividend.
    - In a kernel that the pass sees launched, a `divui` or `remui` of `i32` or `i64`
      by an argument becomes a multiplication and two shifts. Each launch computes
      their operands, and passes them as further arguments.

    A function that launches kernels keeps its own divisions, which run only once.

    ```mlir
    %n = arith.andi %x, %c1023 : i32
    %q = arith.divui %n, %c7 : i32
    ```

    becomes

    ```mlir
    %n = arith.andi %x, %c1023 : i32
    %p = arith.muli %n, %c1171 overflow<nuw> : i32
    %q = arith.shrui %p, %c13 : i32
    ```
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

#endif // WARPFOLD_ARITH_PASSES_TD
