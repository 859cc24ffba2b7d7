// RUN: warpfold-opt %s --wf-find-chains | FileCheck %s

!tokens = tensor<2x5x3x8xf16>
!heads = tensor<2x3x5x8xf16>
!scores = tensor<2x3x5x5xf16>

// The views, the scale and the broadcast join, and the scores become f32.
// CHECK-LABEL: @attention
// CHECK-NEXT: wf.fusion {{.*}} -> tensor<2x5x3x8xf16>
// CHECK: wf.matmul {{.*}} {transpose_rhs} : (tensor<6x5x8xf32>, tensor<6x5x8xf32>)
// CHECK: arith.constant 2.500000e-01 : f32
// CHECK: wf.broadcast {{.*}} : (tensor<3x5x5xf16>)
// CHECK: arith.addf {{.*}} : f32
// CHECK: wf.softmax {{.*}} [2] : (tensor<6x5x5xf32>)
// CHECK-NEXT: wf.cast {{.*}} -> tensor<6x5x5xf16>
// CHECK: wf.matmul
// CHECK: wf.transpose {{.*}} [0, 2, 1, 3]
// CHECK-NEXT: wf.yield
// CHECK-NEXT: }
// CHECK-NEXT: return
func.func @attention(%x: !tokens, %v: !heads, %bias: tensor<3x5x5xf16>) -> !tokens {
  %heads = wf.transpose %x [0, 2, 1, 3] : (!tokens) -> !heads
  %q = wf.map %heads : (!heads) -> !heads {
  ^bb0(%element: f16):
    %four = arith.constant 4.0 : f16
    %scaled = arith.divf %element, %four : f16
    wf.yield %scaled : f16
  }
  %k = wf.transpose %x [0, 2, 3, 1] : (!tokens) -> tensor<2x3x8x5xf16>
  %s = wf.matmul %q, %k : (!heads, tensor<2x3x8x5xf16>) -> !scores
  %t = wf.map %s, %bias : (!scores, tensor<3x5x5xf16>) -> !scores {
  ^bb0(%score: f16, %term: f16):
    %sum = arith.addf %score, %term : f16
    wf.yield %sum : f16
  }
  %p = wf.softmax %t [3] : (!scores) -> !scores
  %y = wf.matmul %p, %v : (!scores, !heads) -> !heads
  %joined = wf.transpose %y [0, 2, 1, 3] : (!heads) -> !tokens
  return %joined : !tokens
}

// CHECK-LABEL: @a_factor_with_no_contiguous_rows_is_transposed_first
// CHECK-NEXT: wf.transpose %arg1 [0, 1, 3, 2]
// CHECK-NEXT: wf.fusion
func.func @a_factor_with_no_contiguous_rows_is_transposed_first(
    %q: !heads, %k: tensor<2x3x8x5xf16>) -> !heads {
  %s = wf.matmul %q, %k : (!heads, tensor<2x3x8x5xf16>) -> !scores
  %y = wf.matmul %s, %q : (!scores, !heads) -> !heads
  return %y : !heads
}

// CHECK-LABEL: @the_probabilities_are_needed
// CHECK-NOT: wf.fusion
func.func @the_probabilities_are_needed(%x: !heads) -> (!heads, !scores) {
  %s = wf.matmul %x, %x {transpose_rhs} : (!heads, !heads) -> !scores
  %p = wf.softmax %s [3] : (!scores) -> !scores
  %y = wf.matmul %p, %x : (!scores, !heads) -> !heads
  return %y, %p : !heads, !scores
}

// CHECK-LABEL: @the_softmax_runs_along_the_columns
// CHECK-NOT: wf.fusion
func.func @the_softmax_runs_along_the_columns(%x: !heads) -> !heads {
  %s = wf.matmul %x, %x {transpose_rhs} : (!heads, !heads) -> !scores
  %p = wf.softmax %s [2] : (!scores) -> !scores
  %y = wf.matmul %p, %x : (!scores, !heads) -> !heads
  return %y : !heads
}

// CHECK-LABEL: @a_factor_follows_from_the_scores
// CHECK-NOT: wf.fusion
func.func @a_factor_follows_from_the_scores(%x: !heads) -> !scores {
  %s = wf.matmul %x, %x {transpose_rhs} : (!heads, !heads) -> !scores
  %y = wf.matmul %s, %s : (!scores, !scores) -> !scores
  return %y : !scores
}
