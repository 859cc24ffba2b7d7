// RUN: warpfold-opt %s --split-input-file --wf-to-gpu --verify-diagnostics

// expected-error @below {{has a result that no kernel writes; run wf-fuse}}
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf16> {
  // expected-error @below {{needs a kernel; run wf-fuse}}
  %y = wf.cast %x : (tensor<4xf32>) -> tensor<4xf16>
  return %y : tensor<4xf16>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<8xf32> {
  // expected-error @below {{needs a kernel; run wf-fuse}}
  %y = wf.concat %x, %x {axis = 0} : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs a schedule; run wf-choose-schedules}}
  %y = wf.fusion %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    wf.yield %a : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<1xf32> {
  %y = wf.fusion %x : (tensor<4xf32>) -> tensor<1xf32> {
  ^bb0(%a: tensor<4xf32>):
    // expected-error @below {{cannot be in a kernel until it is lowered}}
    %0 = wf.reduce sum %a [0] : (tensor<4xf32>) -> tensor<1xf32>
    wf.yield %0 : tensor<1xf32>
  }
  return %y : tensor<1xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = wf.fusion %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    // expected-error @below {{cannot be in a graph, which holds wf ops on tensors}}
    %0 = arith.constant 1 : i32
    wf.yield %a : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = wf.fusion %x : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    // expected-error @below {{cannot be in another fusion}}
    %0 = wf.fusion %a : (tensor<4xf32>) -> tensor<4xf32> {
    ^bb0(%b: tensor<4xf32>):
      wf.yield %b : tensor<4xf32>
    }
    wf.yield %0 : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}
