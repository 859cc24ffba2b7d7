// RUN: warpfold-opt %s --wf-choose-layouts --verify-diagnostics

func.func @no_interface(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  // expected-error @below {{'arith.negf' op cannot be in a graph}}
  %y = arith.negf %x : tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}
