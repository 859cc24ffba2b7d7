// RUN: warpfold-opt %s --wf-commute-row-moves | FileCheck %s

// CHECK-LABEL: @a_roll_sinks_below_the_bias
// CHECK-NEXT: wf.reshape %arg0
// CHECK-NEXT: wf.matmul
// CHECK-NEXT: wf.map
// CHECK: wf.concat {{.*}} -> tensor<2x5x4xf16>
// CHECK-NEXT: wf.matmul
func.func @a_roll_sinks_below_the_bias(%x: tensor<2x5x8xf16>, %w: tensor<8x4xf16>, %b: tensor<4xf16>) -> tensor<2x5x5xf16> {
  %tail = wf.slice %x {starts = array<i64: 0, 3, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x2x8xf16>
  %head = wf.slice %x {starts = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x3x8xf16>
  %moved = wf.concat %tail, %head {axis = 1} : (tensor<2x2x8xf16>, tensor<2x3x8xf16>) -> tensor<2x5x8xf16>
  %p = wf.matmul %moved, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %q = wf.map %p, %b : (tensor<2x5x4xf16>, tensor<4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %q {transpose_rhs} : (tensor<2x5x4xf16>, tensor<2x5x4xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @a_cast_stays_before_the_layer
// CHECK-NEXT: wf.cast %arg0
// CHECK-NEXT: wf.reshape
// CHECK-NEXT: wf.matmul
// CHECK: wf.transpose {{.*}} -> tensor<2x5x4xf16>
func.func @a_cast_stays_before_the_layer(%x: tensor<5x2x8xf32>, %w: tensor<8x4xf16>, %b: tensor<4xf16>) -> tensor<2x5x5xf16> {
  %t = wf.transpose %x [1, 0, 2] : (tensor<5x2x8xf32>) -> tensor<2x5x8xf32>
  %moved = wf.cast %t : (tensor<2x5x8xf32>) -> tensor<2x5x8xf16>
  %p = wf.matmul %moved, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %q = wf.map %p, %b : (tensor<2x5x4xf16>, tensor<4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %q {transpose_rhs} : (tensor<2x5x4xf16>, tensor<2x5x4xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @parts_that_overlap_are_no_roll
// CHECK: %[[MOVED:.*]] = wf.{{concat|transpose}}
// CHECK-NEXT: wf.matmul %[[MOVED]], %arg1
func.func @parts_that_overlap_are_no_roll(%x: tensor<2x5x8xf16>, %w: tensor<8x4xf16>, %b: tensor<4xf16>) -> tensor<2x5x5xf16> {
  %tail = wf.slice %x {starts = array<i64: 0, 2, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x2x8xf16>
  %head = wf.slice %x {starts = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x3x8xf16>
  %moved = wf.concat %tail, %head {axis = 1} : (tensor<2x2x8xf16>, tensor<2x3x8xf16>) -> tensor<2x5x8xf16>
  %p = wf.matmul %moved, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %q = wf.map %p, %b : (tensor<2x5x4xf16>, tensor<4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %q {transpose_rhs} : (tensor<2x5x4xf16>, tensor<2x5x4xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @rows_must_stay_whole
// CHECK: %[[MOVED:.*]] = wf.{{concat|transpose}}
// CHECK-NEXT: wf.matmul %[[MOVED]], %arg1
func.func @rows_must_stay_whole(%x: tensor<2x8x5xf16>, %w: tensor<8x4xf16>, %b: tensor<4xf16>) -> tensor<2x5x5xf16> {
  %moved = wf.transpose %x [0, 2, 1] : (tensor<2x8x5xf16>) -> tensor<2x5x8xf16>
  %p = wf.matmul %moved, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %q = wf.map %p, %b : (tensor<2x5x4xf16>, tensor<4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %q {transpose_rhs} : (tensor<2x5x4xf16>, tensor<2x5x4xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @a_bias_that_differs_by_row
// CHECK: %[[MOVED:.*]] = wf.{{concat|transpose}}
// CHECK-NEXT: wf.matmul %[[MOVED]], %arg1
func.func @a_bias_that_differs_by_row(%x: tensor<2x5x8xf16>, %w: tensor<8x4xf16>, %b: tensor<5x4xf16>) -> tensor<2x5x5xf16> {
  %tail = wf.slice %x {starts = array<i64: 0, 3, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x2x8xf16>
  %head = wf.slice %x {starts = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x3x8xf16>
  %moved = wf.concat %tail, %head {axis = 1} : (tensor<2x2x8xf16>, tensor<2x3x8xf16>) -> tensor<2x5x8xf16>
  %p = wf.matmul %moved, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %q = wf.map %p, %b : (tensor<2x5x4xf16>, tensor<5x4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %q {transpose_rhs} : (tensor<2x5x4xf16>, tensor<2x5x4xf16>) -> tensor<2x5x5xf16>
  return %s : tensor<2x5x5xf16>
}

// CHECK-LABEL: @no_batched_product_follows
// CHECK: %[[MOVED:.*]] = wf.{{concat|transpose}}
// CHECK-NEXT: wf.matmul %[[MOVED]], %arg1
func.func @no_batched_product_follows(%x: tensor<2x5x8xf16>, %w: tensor<8x4xf16>, %b: tensor<4xf16>) -> tensor<2x5x4xf16> {
  %tail = wf.slice %x {starts = array<i64: 0, 3, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x2x8xf16>
  %head = wf.slice %x {starts = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x3x8xf16>
  %moved = wf.concat %tail, %head {axis = 1} : (tensor<2x2x8xf16>, tensor<2x3x8xf16>) -> tensor<2x5x8xf16>
  %p = wf.matmul %moved, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %q = wf.map %p, %b : (tensor<2x5x4xf16>, tensor<4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  return %q : tensor<2x5x4xf16>
}

// CHECK-LABEL: @moves_with_another_reader
// CHECK: %[[MOVED:.*]] = wf.{{concat|transpose}}
// CHECK-NEXT: wf.matmul %[[MOVED]], %arg1
func.func @moves_with_another_reader(%x: tensor<2x5x8xf16>, %w: tensor<8x4xf16>, %b: tensor<4xf16>) -> tensor<2x4x8xf16> {
  %tail = wf.slice %x {starts = array<i64: 0, 3, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x2x8xf16>
  %head = wf.slice %x {starts = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x8xf16>) -> tensor<2x3x8xf16>
  %moved = wf.concat %tail, %head {axis = 1} : (tensor<2x2x8xf16>, tensor<2x3x8xf16>) -> tensor<2x5x8xf16>
  %p = wf.matmul %moved, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %q = wf.map %p, %b : (tensor<2x5x4xf16>, tensor<4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %s = wf.matmul %q, %moved {transpose_lhs} : (tensor<2x5x4xf16>, tensor<2x5x8xf16>) -> tensor<2x4x8xf16>
  return %s : tensor<2x4x8xf16>
}

// CHECK-LABEL: @a_roll_rises_above_the_projection
// CHECK: wf.concat {{.*}} -> tensor<2x5x8xf16>
// CHECK-NEXT: wf.reshape
// CHECK-NEXT: wf.matmul {{.*}} -> tensor<10x4xf16>
// CHECK-NEXT: wf.map
// CHECK-NOT: wf.concat
// CHECK: return
func.func @a_roll_rises_above_the_projection(%p: tensor<2x5x5xf16>, %v: tensor<2x5x8xf16>, %w: tensor<8x4xf16>, %b: tensor<4xf16>) -> tensor<2x5x4xf16> {
  %o = wf.matmul %p, %v : (tensor<2x5x5xf16>, tensor<2x5x8xf16>) -> tensor<2x5x8xf16>
  %y = wf.matmul %o, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
  %z = wf.map %y, %b : (tensor<2x5x4xf16>, tensor<4xf16>) -> tensor<2x5x4xf16> {
  ^bb0(%left: f16, %right: f16):
    %value = arith.addf %left, %right : f16
    wf.yield %value : f16
  }
  %tail = wf.slice %z {starts = array<i64: 0, 3, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x4xf16>) -> tensor<2x2x4xf16>
  %head = wf.slice %z {starts = array<i64: 0, 0, 0>, steps = array<i64: 1, 1, 1>} : (tensor<2x5x4xf16>) -> tensor<2x3x4xf16>
  %moved = wf.concat %tail, %head {axis = 1} : (tensor<2x2x4xf16>, tensor<2x3x4xf16>) -> tensor<2x5x4xf16>
  return %moved : tensor<2x5x4xf16>
}

!tokens = tensor<?x2x8xf16, #wf.extents<s0, 2, 8>>
!heads = tensor<2x?x8xf16, #wf.extents<2, s0, 8>>
!scores = tensor<2x?x?xf16, #wf.extents<2, s0, s0>>

// CHECK-LABEL: @symbolic_rows
// CHECK-NEXT: wf.reshape %arg0 {{.*}}#wf.extents<s0 * 2, 8>
// CHECK-NEXT: wf.matmul
// CHECK-NEXT: wf.reshape
// CHECK-NEXT: wf.transpose
func.func @symbolic_rows(%x: !tokens, %w: tensor<8x8xf16>) -> !scores
    attributes {wf.symbols = [#wf.symbol<"n", min = 1, max = 64>]} {
  %t = wf.transpose %x [1, 0, 2] : (!tokens) -> !heads
  %q = wf.matmul %t, %w : (!heads, tensor<8x8xf16>) -> !heads
  %s = wf.matmul %q, %q {transpose_rhs} : (!heads, !heads) -> !scores
  return %s : !scores
}
