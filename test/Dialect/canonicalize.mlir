// RUN: warpfold-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @identities
// CHECK-NEXT: return %arg0
func.func @identities(%x: tensor<2x3xf32>, %other: tensor<3xf32>) -> tensor<2x3xf32> {
  %c = wf.cast %x : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %t = wf.transpose %c [0, 1] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %r = wf.reshape %t : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %y = wf.map %other, %r : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32> {
  ^bb0(%a: f32, %b: f32):
    wf.yield %b : f32
  }
  return %y : tensor<2x3xf32>
}

// CHECK-LABEL: @broadcast_stays
// CHECK-NEXT: wf.map
func.func @broadcast_stays(%x: tensor<2x3xf32>, %row: tensor<3xf32>) -> tensor<2x3xf32> {
  %y = wf.map %row, %x : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32> {
  ^bb0(%a: f32, %b: f32):
    wf.yield %a : f32
  }
  return %y : tensor<2x3xf32>
}

// CHECK-LABEL: @rounding_stays
// CHECK-COUNT-2: wf.cast
func.func @rounding_stays(%x: tensor<3xf32>) -> tensor<3xf32> {
  %half = wf.cast %x : (tensor<3xf32>) -> tensor<3xf16>
  %y = wf.cast %half : (tensor<3xf16>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @transposes_compose
// CHECK-NEXT: %[[Y:.*]] = wf.transpose %arg0 [1, 0, 2]
// CHECK-NEXT: return %[[Y]], %arg0
func.func @transposes_compose(%x: tensor<2x3x4xi8>) -> (tensor<3x2x4xi8>, tensor<2x3x4xi8>) {
  %t = wf.transpose %x [1, 2, 0] : (tensor<2x3x4xi8>) -> tensor<3x4x2xi8>
  %y = wf.transpose %t [0, 2, 1] : (tensor<3x4x2xi8>) -> tensor<3x2x4xi8>
  %back = wf.transpose %t [2, 0, 1] : (tensor<3x4x2xi8>) -> tensor<2x3x4xi8>
  return %y, %back : tensor<3x2x4xi8>, tensor<2x3x4xi8>
}

// CHECK-LABEL: @reshapes_compose
// CHECK-NEXT: %[[Y:.*]] = wf.reshape %arg0 : (tensor<2x6xi8>) -> tensor<3x4xi8>
// CHECK-NEXT: return %[[Y]], %arg0
func.func @reshapes_compose(%x: tensor<2x6xi8>) -> (tensor<3x4xi8>, tensor<2x6xi8>) {
  %flat = wf.reshape %x : (tensor<2x6xi8>) -> tensor<12xi8>
  %y = wf.reshape %flat : (tensor<12xi8>) -> tensor<3x4xi8>
  %back = wf.reshape %flat : (tensor<12xi8>) -> tensor<2x6xi8>
  return %y, %back : tensor<3x4xi8>, tensor<2x6xi8>
}

// CHECK-LABEL: @constants
// CHECK-DAG: wf.constant dense<7> : tensor<3x2xi8>
// CHECK-DAG: wf.constant dense<[1, 2, 3, 4]> : tensor<4xi8>
// CHECK-NEXT: return
func.func @constants() -> (tensor<3x2xi8>, tensor<4xi8>) {
  %splat = wf.constant dense<7> : tensor<2x3xi8>
  %t = wf.transpose %splat [1, 0] : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %w = wf.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %r = wf.reshape %w : (tensor<2x2xi8>) -> tensor<4xi8>
  return %t, %r : tensor<3x2xi8>, tensor<4xi8>
}

// Upstream's folders must leave alone what only `wf.map` defines.

// CHECK-LABEL: @undefined_in_arith
// CHECK: wf.map
// CHECK: arith.divsi
// CHECK: arith.remui
// CHECK: arith.shli
// CHECK: arith.fptosi
func.func @undefined_in_arith(%x: tensor<3xi8>) -> tensor<3xi8> {
  %y = wf.map %x : (tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8):
    %zero = arith.constant 0 : i8
    %nine = arith.constant 9 : i8
    %large = arith.constant 300.0 : f32
    %q = arith.divsi %a, %a : i8
    %r = arith.remui %nine, %zero : i8
    %s = arith.shli %nine, %nine : i8
    %c = arith.fptosi %large : f32 to i8
    %0 = arith.addi %q, %r : i8
    %1 = arith.addi %s, %c : i8
    %2 = arith.addi %0, %1 : i8
    wf.yield %2 : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @nothing_moves
// CHECK-NEXT: return %arg0
!row = tensor<1x3xf32>
func.func @nothing_moves(%x: !row, %empty: tensor<1x0xf32>) -> !row {
  %b = wf.broadcast %x : (!row) -> !row
  %s = wf.slice %b {starts = array<i64: 0, 0>, steps = array<i64: -7, 1>} : (!row) -> !row
  %p = wf.pad wrap %s {begin = array<i64: 0, 0>, end = array<i64: 0, 0>} : (!row) -> !row
  %g = wf.pad_grad edge %p {begin = array<i64: 0, 0>, end = array<i64: 0, 0>} : (!row) -> !row
  %c = wf.concat %empty, %g {axis = 1} : (tensor<1x0xf32>, !row) -> !row
  %r = wf.reduce product %c [0] : (!row) -> !row
  return %r : !row
}

// CHECK-LABEL: @reversal_stays
// CHECK-NEXT: wf.slice
func.func @reversal_stays(%x: !row) -> !row {
  %y = wf.slice %x {starts = array<i64: 0, 2>, steps = array<i64: 1, -1>} : (!row) -> !row
  return %y : !row
}

// CHECK-LABEL: @slice_of_slice
// CHECK-NEXT: wf.slice %arg0 {starts = array<i64: 17, 5>, steps = array<i64: -6, 1>}
// CHECK-NEXT: return
func.func @slice_of_slice(%x: tensor<20x9xf32>) -> tensor<3x1xf32> {
  %a = wf.slice %x {starts = array<i64: 19, 1>, steps = array<i64: -2, 4>}
      : (tensor<20x9xf32>) -> tensor<10x2xf32>
  %b = wf.slice %a {starts = array<i64: 1, 1>, steps = array<i64: 3, 1099511627776>}
      : (tensor<10x2xf32>) -> tensor<3x1xf32>
  return %b : tensor<3x1xf32>
}

// CHECK-LABEL: @broadcast_of_broadcast
// CHECK-NEXT: wf.broadcast %arg0 : (tensor<f32>) -> tensor<2x3xf32>
// CHECK-NEXT: return
func.func @broadcast_of_broadcast(%x: tensor<f32>) -> tensor<2x3xf32> {
  %a = wf.broadcast %x : (tensor<f32>) -> !row
  %b = wf.broadcast %a : (!row) -> tensor<2x3xf32>
  return %b : tensor<2x3xf32>
}

// CHECK-LABEL: @rearranged_splat
// CHECK-NEXT: wf.constant dense<7> : tensor<4xi8>
// CHECK-NEXT: wf.pad constant
// CHECK-NEXT: return
func.func @rearranged_splat() -> tensor<5xi8> {
  %x = wf.constant dense<7> : tensor<i8>
  %b = wf.broadcast %x : (tensor<i8>) -> tensor<9xi8>
  %s = wf.slice %b {starts = array<i64: 1>, steps = array<i64: 2>} : (tensor<9xi8>) -> tensor<3xi8>
  %e = wf.pad edge %s {begin = array<i64: 1>, end = array<i64: 0>} : (tensor<3xi8>) -> tensor<4xi8>
  %p = wf.pad constant %e {begin = array<i64: 1>, end = array<i64: 0>} : (tensor<4xi8>) -> tensor<5xi8>
  return %p : tensor<5xi8>
}

// CHECK-LABEL: @symbolic_fill_stays
// CHECK: wf.broadcast
!rows = tensor<?xi8, #wf.extents<s0>>
func.func @symbolic_fill_stays(%x: !rows) -> !rows
    attributes {wf.symbols = [#wf.symbol<"n", min = 1, max = 9>]} {
  %c = wf.constant dense<7> : tensor<i8>
  %y = wf.broadcast %c : (tensor<i8>) -> !rows
  return %y : !rows
}

// CHECK-LABEL: @concat_drops_empty_inputs
// CHECK-NEXT: wf.concat %arg0, %arg0 {
func.func @concat_drops_empty_inputs(%x: !row, %empty: tensor<1x0xf32>) -> tensor<1x6xf32> {
  %y = wf.concat %x, %empty, %x {axis = 1} : (!row, tensor<1x0xf32>, !row) -> tensor<1x6xf32>
  return %y : tensor<1x6xf32>
}

// CHECK-LABEL: @one_position
// CHECK-NEXT: %[[ZERO:.*]] = wf.constant dense<0> : tensor<1x3xi32>
// CHECK-NEXT: return %[[ZERO]], %[[ZERO]]
func.func @one_position(%x: !row) -> (tensor<1x3xi32>, tensor<1x3xi32>) {
  %i = wf.iota {axis = 0} : tensor<1x3xi32>
  %j = wf.reduce argmin %x [0] : (!row) -> tensor<1x3xi32>
  return %i, %j : tensor<1x3xi32>, tensor<1x3xi32>
}

// CHECK-LABEL: @unread_addend
// CHECK-NEXT: wf.matmul %arg0, %arg1 : (
func.func @unread_addend(%a: !row, %b: tensor<3x3xf32>) -> !row {
  %y = wf.matmul %a, %b, %a {beta = 0.0} : (!row, tensor<3x3xf32>, !row) -> !row
  return %y : !row
}

// CHECK-LABEL: @restack
// CHECK-COUNT-2: wf.reshape {{.*}} -> tensor<5x1x32xf32>
// CHECK-NEXT: wf.concat {{.*}} {axis = 1 : i64}
// CHECK-NEXT: return
func.func @restack(%a: tensor<5x32xf32>, %b: tensor<5x32xf32>) -> tensor<5x2x32xf32> {
  %both = wf.concat %a, %b {axis = 0} : (tensor<5x32xf32>, tensor<5x32xf32>) -> tensor<10x32xf32>
  %stack = wf.reshape %both : (tensor<10x32xf32>) -> tensor<2x5x32xf32>
  %y = wf.transpose %stack [1, 0, 2] : (tensor<2x5x32xf32>) -> tensor<5x2x32xf32>
  return %y : tensor<5x2x32xf32>
}
