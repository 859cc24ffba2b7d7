// RUN: not warpfold-run %s --check 2>&1 | FileCheck %s

// A kernel can compute this op, but the interpreter has no answer for it.
func.func @main(%x: tensor<4xf32>) -> tensor<3xf32> {
  // CHECK: [[@LINE+1]]:8: error: 'wf.band' op is unknown to the reference interpreter
  %y = wf.band sum %x {taps = #wf.window<axes = [0], size = [2]>}
      : (tensor<4xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
