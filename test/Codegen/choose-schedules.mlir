// RUN: warpfold-opt %s --wf-fuse --wf-decompose --wf-choose-schedules | FileCheck %s --implicit-check-not=wf.fusion

!t = tensor<8x8xf32>

// CHECK-LABEL: @given
// CHECK-NEXT: wf.fusion %arg0 {schedule = #wf.loop<threads = 7, tile = [3, 5]>}
func.func @given(%x: !t) -> !t {
  %y = wf.fusion %x {schedule = #wf.loop<threads = 7, tile = [3, 5]>} : (!t) -> !t {
  ^bb0(%a: !t):
    wf.yield %a : !t
  }
  return %y : !t
}

// CHECK-LABEL: @by_op
// CHECK: wf.fusion {{.*}}#wf.blas<chunk = [8, 8]>
// CHECK: wf.fusion {{.*}}#wf.scatter<
// CHECK: wf.fusion {{.*}}#wf.loop<
func.func @by_op(%x: !t, %i: tensor<8xi32>, %n: tensor<8x8xi32>) -> (!t, tensor<8x8xi32>) {
  %0 = wf.matmul %x, %x : (!t, !t) -> !t
  %1 = wf.scatter add %0, %i, %x {axis = 0} : (!t, tensor<8xi32>, !t) -> !t
  %2 = wf.matmul %n, %n : (tensor<8x8xi32>, tensor<8x8xi32>) -> tensor<8x8xi32>
  return %1, %2 : !t, tensor<8x8xi32>
}

// One block would have to read everything.
// CHECK-LABEL: @split
// CHECK-NEXT: wf.fusion %arg0
// CHECK: wf.fusion {{.*}}"two kernels are expected to be faster than one"
func.func @split(%x: tensor<1000000xf32>) -> tensor<1xf32> {
  %y = wf.reduce sum %x [0] : (tensor<1000000xf32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}

// Both sums keep their one pass over the input.
// CHECK-LABEL: @split_twins
// CHECK-NEXT: :2 = wf.fusion %arg0
// CHECK: :2 = wf.fusion %[[FIRST:[0-9]+]]#0, %[[FIRST]]#1 {
// CHECK: :2 = wf.fusion %[[SECOND:[0-9]+]]#0, %[[SECOND]]#1 {
func.func @split_twins(%x: tensor<1000000xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %squares = wf.map %x : (tensor<1000000xf32>) -> tensor<1000000xf32> {
  ^bb0(%a: f32):
    %square = arith.mulf %a, %a : f32
    wf.yield %square : f32
  }
  %0 = wf.reduce sum %x [0] : (tensor<1000000xf32>) -> tensor<1xf32>
  %1 = wf.reduce sum %squares [0] : (tensor<1000000xf32>) -> tensor<1xf32>
  return %0, %1 : tensor<1xf32>, tensor<1xf32>
}
