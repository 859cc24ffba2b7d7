// RUN: warpfold-opt %s --wf-to-gpu | FileCheck %s --implicit-check-not=atomic
// RUN: warpfold-run %s --device=host --check

// CHECK: gpu.func @wf_scatter_fill_0
// CHECK: gpu.func @wf_scatter_1
// CHECK: scf.for
// CHECK: arith.addf
// CHECK-COUNT-2: gpu.launch_func

// Random bytes fall inside the axis, outside it and on one another.
!base = tensor<50x3xf32>
!indices = tensor<90xi8>
!updates = tensor<90x3xf32>
func.func @main(%x: !base, %i: !indices, %u: !updates) -> !base {
  %y = wf.fusion %x, %i, %u {schedule = #wf.scatter<threads = 32>} : (!base, !indices, !updates) -> !base {
  ^bb0(%a: !base, %b: !indices, %c: !updates):
    %0 = wf.scatter add %a, %b, %c {axis = 0} : (!base, !indices, !updates) -> !base
    wf.yield %0 : !base
  }
  return %y : !base
}
