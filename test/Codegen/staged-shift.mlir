// RUN: warpfold-opt %s --wf-to-gpu | FileCheck %s
// RUN: warpfold-run %s --device=host --check

// Rows of odd length are still read and written in whole vectors.
// CHECK: nvgpu.device_async_copy {{.*}}, 8 {bypassL1}
// CHECK: gpu.barrier
// CHECK: vector.store {{.*}} {alignment = 16 : i64} {{.*}} vector<8xf16>

!t = tensor<77x45xf16>
!r = tensor<45x77xf16>
func.func @main(%x: !t) -> !r {
  %y = wf.fusion %x {schedule = #wf.staged<threads = 64, box = [16, 32], inputs = true, shift = 32>} : (!t) -> !r {
  ^bb0(%a: !t):
    %0 = wf.transpose %a [1, 0] : (!t) -> !r
    wf.yield %0 : !r
  }
  return %y : !r
}
