// RUN: warpfold-opt %s --wf-fold-constants --split-input-file --verify-diagnostics | FileCheck %s
// RUN: warpfold-opt %s --wf-fold-constants=max-steps=7 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=TIGHT

// CHECK-LABEL: @chain
// CHECK-NEXT{LITERAL}: wf.constant dense<[[1, 3], [2, 4]]> : tensor<2x2xi32>
// CHECK-NEXT: wf.matmul
// CHECK-NEXT: return
func.func @chain(%x: tensor<2x2xi32>) -> tensor<2x2xi32> {
  %w = wf.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %t = wf.transpose %w [1, 0] : (tensor<2x2xi8>) -> tensor<2x2xi8>
  %c = wf.cast %t : (tensor<2x2xi8>) -> tensor<2x2xi32>
  %y = wf.matmul %x, %c : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  return %y : tensor<2x2xi32>
}

// CHECK-LABEL: @operand_used_twice
// CHECK-NEXT{LITERAL}: wf.constant dense<[[7, 10], [15, 22]]>
// CHECK-NEXT: return
// TIGHT-LABEL: @operand_used_twice
// TIGHT: wf.matmul
func.func @operand_used_twice() -> tensor<2x2xi32> {
  %w = wf.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %y = wf.matmul %w, %w : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  return %y : tensor<2x2xi32>
}

// CHECK-LABEL: @too_costly
// CHECK: wf.resample
// CHECK: wf.matmul
// CHECK: wf.pool
// CHECK: wf.cast
func.func @too_costly() {
  %w = wf.constant dense<1.0> : tensor<256x256xf32>
  %grown = wf.resample %w <axes = [0], scales = [2.0], mode = nearest> : (tensor<256x256xf32>) -> tensor<512x256xf32>
  %product = wf.matmul %w, %w : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
  %pooled = wf.pool max %w <axes = [0, 1], size = [99, 99]> : (tensor<256x256xf32>) -> tensor<158x158xf32>
  %huge = wf.constant dense<1.0> : tensor<1000000000000xf32>
  %cast = wf.cast %huge : (tensor<1000000000000xf32>) -> tensor<1000000000000xf16>
  return
}

// CHECK-LABEL: @stay_symbolic
// CHECK: wf.broadcast
// CHECK: wf.iota
// CHECK: wf.pad
// CHECK: wf.constant dense<[0, 1, 2]>
// CHECK-NEXT: return
func.func @stay_symbolic() -> tensor<3xi32> {
  %pair = wf.constant dense<[1, 2]> : tensor<2xi32>
  %ones = wf.constant dense<1> : tensor<2xi32>
  %rows = wf.broadcast %pair : (tensor<2xi32>) -> tensor<3x2xi32>
  %count = wf.iota {axis = 0} : tensor<3xi32>
  %mask = wf.pad constant %ones {begin = array<i64: 1>, end = array<i64: 0>} : (tensor<2xi32>) -> tensor<3xi32>
  %padded = wf.pad constant %pair {begin = array<i64: 1>, end = array<i64: 0>} : (tensor<2xi32>) -> tensor<3xi32>
  return %padded : tensor<3xi32>
}

// CHECK-LABEL: @empty
// CHECK-NEXT: wf.constant dense<> : tensor<3x0xi1>
// CHECK-NEXT: return
func.func @empty() -> tensor<3x0xi1> {
  %w = wf.constant dense<> : tensor<0x3xf32>
  %t = wf.transpose %w [1, 0] : (tensor<0x3xf32>) -> tensor<3x0xf32>
  %y = wf.cast %t : (tensor<3x0xf32>) -> tensor<3x0xi1>
  return %y : tensor<3x0xi1>
}

// -----

// CHECK-LABEL: @resource
// CHECK-NEXT: wf.constant dense<[1, -1]> : tensor<2xi32>
func.func @resource() -> tensor<2xi32> {
  %w = wf.constant dense_resource<weights> : tensor<2xi8>
  %y = wf.cast %w : (tensor<2xi8>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}

{-# dialect_resources: {builtin: {weights: "0x0100000001FF"}} #-}

// -----

// CHECK-LABEL: @booleans
// CHECK-NEXT: wf.constant dense<[true, false, true]> : tensor<3xi1>
func.func @booleans() -> tensor<3xi1> {
  %flags = wf.constant dense_resource<flags> : tensor<3xi1>
  return %flags : tensor<3xi1>
}

{-# dialect_resources: {builtin: {flags: "0x01000000010001"}} #-}

// -----

func.func @missing_resource() -> tensor<2xi32> {
  // expected-error @below {{needs 2 bytes, but its resource holds 0}}
  %w = wf.constant dense_resource<absent> : tensor<2xi8>
  %y = wf.cast %w : (tensor<2xi8>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}

// -----

// A concat folds whatever the budget, with a splat among its parts too.
// CHECK-LABEL: @joined_weights
// CHECK-NEXT{LITERAL}: wf.constant dense<[[1, 2, 9, 9], [3, 4, 9, 9]]>
// CHECK-NEXT: return
// TIGHT-LABEL: @joined_weights
// TIGHT-NEXT{LITERAL}: wf.constant dense<[[1, 2, 9, 9], [3, 4, 9, 9]]>
func.func @joined_weights() -> tensor<2x4xi32> {
  %a = wf.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %b = wf.constant dense<9> : tensor<2x2xi32>
  %y = wf.concat %a, %b {axis = 1} : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x4xi32>
  return %y : tensor<2x4xi32>
}
