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
