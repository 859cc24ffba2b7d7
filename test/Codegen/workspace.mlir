// RUN: warpfold-compile %s --target=host --emit=gpu | FileCheck %s
// RUN: warpfold-run %s --device=host --check

// With no plan, each temporary keeps a place of its own.
// RUN: warpfold-opt %s --wf-tensor-pipeline --wf-choose-schedules --wf-to-gpu -o %t.mlir
// RUN: FileCheck %s --check-prefix=APART < %t.mlir
// RUN: warpfold-run %t.mlir --device=host
// APART-COUNT-3: memref.alloc(%c256)

// The third temporary takes the place of the first, and the last two products
// go straight into the result.
// CHECK: %[[ALL:.*]] = memref.alloc(%c512) {wf.live_bytes = 512 : i64}
// CHECK: %[[FIRST:.*]] = memref.view %[[ALL]][%c0]
// CHECK-NEXT: %[[FIRST]][%c0, %c8, %c0] sizes
// CHECK-NEXT: %[[SECOND:.*]] = memref.view %[[ALL]][%c256]
// CHECK-NEXT: %[[SECOND]][%c0, %c8, %c0] sizes
// CHECK-NEXT: %[[FIRST]][%c0, %c8, %c0] sizes
// CHECK-NEXT: %arg1[%c0, %c16, %c0] sizes
// CHECK-NEXT: %arg1[%c8, %c16, %c0] sizes
// CHECK-NEXT: return

!t = tensor<8x8xf32>
func.func @main(%x: !t) -> tensor<8x16xf32> {
  %0 = wf.matmul %x, %x : (!t, !t) -> !t
  %1 = wf.matmul %0, %x : (!t, !t) -> !t
  %2 = wf.matmul %1, %x : (!t, !t) -> !t
  %3 = wf.matmul %2, %x : (!t, !t) -> !t
  %4 = wf.matmul %3, %x : (!t, !t) -> !t
  %y = wf.concat %3, %4 {axis = 1} : (!t, !t) -> tensor<8x16xf32>
  return %y : tensor<8x16xf32>
}
