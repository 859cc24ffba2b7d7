// RUN: warpfold-opt %s --wf-set-device=target=sm_90a --wf-tensor-pipeline \
// RUN:   --wf-decompose --wf-choose-schedules --wf-check-overflow | FileCheck %s

// The test of a norm that is only read in part takes a kernel of its own. Under
// the plainest schedule, each of its threads would sum a whole row.
// CHECK: wf.fusion
// CHECK: wf.slice
// CHECK: %[[TEST:.*]] = wf.fusion {{.*}} #wf.staged
// CHECK-NOT: wf.slice
// CHECK: return %{{.*}}, %[[TEST]]
func.func @main(%x: tensor<64x197x768xf16>) -> tensor<64x1x768xf16> attributes {wf.check_overflow} {
  %wide = wf.cast %x : (tensor<64x197x768xf16>) -> tensor<64x197x768xf32>
  %norm = wf.normalize %wide [2] {epsilon = 1.0e-5} : (tensor<64x197x768xf32>) -> tensor<64x197x768xf32>
  %narrow = wf.cast %norm : (tensor<64x197x768xf32>) -> tensor<64x197x768xf16>
  %y = wf.slice %narrow {starts = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>}
      : (tensor<64x197x768xf16>) -> tensor<64x1x768xf16>
  return %y : tensor<64x1x768xf16>
}
