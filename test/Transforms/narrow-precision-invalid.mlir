// RUN: warpfold-opt %s --wf-narrow-precision --verify-diagnostics

// An op that computes something unknown must not pass for one that only adds.
func.func @no_magnitude(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'wf.fusion' op has no rule for the magnitude of its result}}
  %y = wf.fusion %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    wf.yield %a : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
