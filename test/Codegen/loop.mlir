// RUN: warpfold-opt %s --wf-decompose --wf-to-gpu | FileCheck %s
// RUN: warpfold-run %s --device=host --check

// A thread takes one aligned vector, and the tail goes by elements.
// CHECK-LABEL: gpu.func @wf_cast_0
// CHECK: vector.load {{.*}} vector<4xf16>
// CHECK: vector.store {{.*}} vector<4xf32>
// CHECK: memref.store

// The four windows of a tile share their loads.
// CHECK-LABEL: gpu.func @wf_max_pool_1
// CHECK-COUNT-6: memref.load
// CHECK-NOT: .load
// CHECK: gpu.return

// CHECK-LABEL: func.func @main
// CHECK: memref.alloc
// CHECK: gpu.launch_func {{.*}} threads in (%c32,
// CHECK: gpu.launch_func {{.*}} threads in (%c64,

!half = tensor<11x7xf16>
!t = tensor<11x7xf32>
!pooled = tensor<9x7xf32>
func.func @main(%x: !half) -> !pooled {
  %wide = wf.fusion %x {schedule = #wf.loop<threads = 32>} : (!half) -> !t {
  ^bb0(%a: !half):
    %0 = wf.cast %a : (!half) -> !t
    wf.yield %0 : !t
  }
  %y = wf.fusion %wide {schedule = #wf.loop<threads = 64, tile = [4, 1]>} : (!t) -> !pooled {
  ^bb0(%a: !t):
    %0 = wf.pool max %a <axes = [0], size = [3]> : (!t) -> !pooled
    wf.yield %0 : !pooled
  }
  return %y : !pooled
}
