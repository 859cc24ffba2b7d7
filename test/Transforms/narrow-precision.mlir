// RUN: warpfold-opt %s --wf-narrow-precision | FileCheck %s

!t = tensor<4x4xf32>

// Two maps in a row round once, and the result is not rounded at all.
// CHECK-LABEL: @chain
// CHECK-SAME: attributes {wf.check_overflow}
// CHECK: wf.matmul {{.*}} -> tensor<4x4xf16>
// CHECK: %[[A:.*]] = wf.map
// CHECK: %[[B:.*]] = wf.map %[[A]]
// CHECK: %[[NARROW:.*]] = wf.cast %[[B]] {{.*}} -> tensor<4x4xf16>
// CHECK: wf.transpose %[[NARROW]]
func.func @chain(%x: !t) -> !t {
  %p = wf.matmul %x, %x : (!t, !t) -> !t
  %a = wf.map %p : (!t) -> !t {
  ^bb0(%e: f32):
    %r = arith.negf %e : f32
    wf.yield %r : f32
  }
  %b = wf.map %a : (!t) -> !t {
  ^bb0(%e: f32):
    %r = math.tanh %e : f32
    wf.yield %r : f32
  }
  %y = wf.transpose %b [1, 0] : (!t) -> !t
  return %y : !t
}

// CHECK-LABEL: @angles
// CHECK-NOT: f16
// CHECK: return
func.func @angles(%x: !t) -> !t {
  %p = wf.matmul %x, %x : (!t, !t) -> !t
  %y = wf.map %p : (!t) -> !t {
  ^bb0(%e: f32):
    %r = math.cos %e : f32
    wf.yield %r : f32
  }
  return %y : !t
}

// Every gather only selects elements, and so stays in 16 bits.
// CHECK-LABEL: @gathers
// CHECK: wf.unpool_grad {{.*}} -> tensor<4x2xf16>
func.func @gathers(%x: !t, %i: tensor<4x2xi32>) -> tensor<4x2xf32> {
  %0 = wf.matmul %x, %x : (!t, !t) -> !t
  %1 = wf.unpool_grad %0, %i {index_axes = array<i64: 1>}
      : (!t, tensor<4x2xi32>) -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}
