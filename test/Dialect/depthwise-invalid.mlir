// RUN: warpfold-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<9x4xf32>, %b: tensor<3x4xf32>) {
  // expected-error @below {{takes no adaptive window}}
  %c = wf.depthwise %a, %b <axes = [0], adaptive = [3]> : (tensor<9x4xf32>, tensor<3x4xf32>) -> tensor<3x4xf32>
  return
}

// -----

func.func @f(%a: tensor<9x4xf32>, %b: tensor<2x4xf32>) {
  // expected-error @below {{needs a filter that has the window's size}}
  %c = wf.depthwise %a, %b <axes = [0], size = [3]> : (tensor<9x4xf32>, tensor<2x4xf32>) -> tensor<7x4xf32>
  return
}

// -----

func.func @f(%a: tensor<9x4xf32>, %b: tensor<3x2xf32>) {
  // expected-error @below {{broadcasts to the input along the other axes}}
  %c = wf.depthwise %a, %b <axes = [0], size = [3]> : (tensor<9x4xf32>, tensor<3x2xf32>) -> tensor<7x4xf32>
  return
}

// -----

func.func @f(%a: tensor<9x4xf32>, %b: tensor<3x4xf32>) {
  // expected-error @below {{the pooled side must be 'tensor<7x4xf32>'}}
  %c = wf.depthwise %a, %b <axes = [0], size = [3]> : (tensor<9x4xf32>, tensor<3x4xf32>) -> tensor<9x4xf32>
  return
}

// -----

func.func @f(%a: tensor<9x4xf32>, %b: tensor<3x4xf32>) {
  // expected-error @below {{can change only the axes of its window}}
  %c = wf.depthwise %a, %b <axes = [0], size = [3]> {transposed} : (tensor<9x4xf32>, tensor<3x4xf32>) -> tensor<11x5xf32>
  return
}

// -----

func.func @f(%a: tensor<9x4xf16>, %b: tensor<7x4xf16>) {
  // expected-error @below {{needs a static result of 'f32'}}
  %c = wf.depthwise_filter_grad %a, %b <axes = [0], size = [3]> {part_axis = 0} : (tensor<9x4xf16>, tensor<7x4xf16>) -> tensor<2x3x4xf16>
  return
}

// -----

func.func @f(%a: tensor<9x4xf16>, %b: tensor<7x4xf16>) {
  // expected-error @below {{needs 'part_axis' to name an axis that is not empty}}
  %c = wf.depthwise_filter_grad %a, %b <axes = [0], size = [3]> {part_axis = 3} : (tensor<9x4xf16>, tensor<7x4xf16>) -> tensor<2x3x4xf32>
  return
}

// -----

func.func @f(%a: tensor<9x4xf16>, %b: tensor<8x4xf16>) {
  // expected-error @below {{the pooled side must be 'tensor<7x4xf16>'}}
  %c = wf.depthwise_filter_grad %a, %b <axes = [0], size = [3]> {part_axis = 0} : (tensor<9x4xf16>, tensor<8x4xf16>) -> tensor<2x3x4xf32>
  return
}
