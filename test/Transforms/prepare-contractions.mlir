// RUN: warpfold-opt %s --wf-prepare-contractions | FileCheck %s

// CHECK-LABEL: @pads_odd_channels
// CHECK: wf.pad constant {{.*}} -> tensor<2x9x16xf16>
// CHECK: wf.pad constant {{.*}} -> tensor<5x3x16xf16>
// CHECK: wf.conv {{.*}} {filter_layout = "owi", layout = "nwc"}{{.*}} -> tensor<2x7x5xf16>
// CHECK: wf.transpose
func.func @pads_odd_channels(%x: tensor<2x11x9xf16>, %w: tensor<5x11x3xf16>) -> tensor<2x5x7xf16> {
  %y = wf.conv %x, %w <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<2x11x9xf16>, tensor<5x11x3xf16>) -> tensor<2x5x7xf16>
  return %y : tensor<2x5x7xf16>
}

// The image of a filter gradient stays packed, and the gradient is padded.
// CHECK-LABEL: @leaves_few_channels
// CHECK-NEXT: wf.pad constant %arg1
// CHECK-NEXT: wf.conv_filter_grad %arg0{{.*}} -> tensor<8x3x3xbf16>
// CHECK-NEXT: wf.slice
func.func @leaves_few_channels(%x: tensor<2x9x3xbf16>, %dy: tensor<2x7x5xbf16>) -> tensor<5x3x3xbf16> {
  %dw = wf.conv_filter_grad %x, %dy <axes = [1], size = [3]> {layout = "nwc", filter_layout = "owi"}
      : (tensor<2x9x3xbf16>, tensor<2x7x5xbf16>) -> tensor<5x3x3xbf16>
  return %dw : tensor<5x3x3xbf16>
}

// CHECK-LABEL: @transposes_a_tf32_filter
// CHECK-NEXT: wf.transpose %arg1
// CHECK-NEXT: wf.conv_input_grad {{.*}} filter_layout = "iwo"
func.func @transposes_a_tf32_filter(%dy: tensor<2x7x8xf32>, %w: tensor<8x3x4xf32>) -> tensor<2x9x4xf32> {
  %dx = wf.conv_input_grad %dy, %w <axes = [1], size = [3]> {layout = "nwc", filter_layout = "owi", allow_tf32}
      : (tensor<2x7x8xf32>, tensor<8x3x4xf32>) -> tensor<2x9x4xf32>
  return %dx : tensor<2x9x4xf32>
}

// CHECK-LABEL: @leaves_f64
// CHECK-NEXT: wf.conv {{.*}} layout = "ncw"
func.func @leaves_f64(%x: tensor<2x11x9xf64>, %w: tensor<5x11x3xf64>) -> tensor<2x5x7xf64> {
  %y = wf.conv %x, %w <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<2x11x9xf64>, tensor<5x11x3xf64>) -> tensor<2x5x7xf64>
  return %y : tensor<2x5x7xf64>
}

// CHECK-LABEL: @pads_true_f32_as_its_parts_need
// CHECK: wf.conv {{.*}} layout = "nwc"} : (tensor<2x9x16xf32>, tensor<5x3x16xf32>)
func.func @pads_true_f32_as_its_parts_need(%x: tensor<2x11x9xf32>, %w: tensor<5x11x3xf32>) -> tensor<2x5x7xf32> {
  %y = wf.conv %x, %w <axes = [2], size = [3]> {layout = "ncw", filter_layout = "oiw"}
      : (tensor<2x11x9xf32>, tensor<5x11x3xf32>) -> tensor<2x5x7xf32>
  return %y : tensor<2x5x7xf32>
}

// CHECK-LABEL: @takes_a_matmul_only_with_a_bias
// CHECK: wf.matmul {{.*}} {transpose_rhs, wf.tensor_cores} {{.*}} -> tensor<12x24xf16>
// CHECK: arith.addf
// CHECK: wf.matmul %arg0, %arg1 {transpose_rhs}
func.func @takes_a_matmul_only_with_a_bias(%a: tensor<3x4x16xf16>, %b: tensor<24x16xf16>, %c: tensor<24xf16>)
    -> (tensor<3x4x24xf16>, tensor<3x4x24xf16>) {
  %0 = wf.matmul %a, %b, %c {transpose_rhs} : (tensor<3x4x16xf16>, tensor<24x16xf16>, tensor<24xf16>) -> tensor<3x4x24xf16>
  %1 = wf.matmul %a, %b {transpose_rhs} : (tensor<3x4x16xf16>, tensor<24x16xf16>) -> tensor<3x4x24xf16>
  return %0, %1 : tensor<3x4x24xf16>, tensor<3x4x24xf16>
}

// CHECK-LABEL: @planes
// CHECK: wf.matmul {{.*}} : (tensor<24x16xf16>, tensor<2x16x32xf16>) -> tensor<2x24x32xf16>
// CHECK-NOT: wf.transpose
func.func @planes(%x: tensor<2x16x4x8xf16>, %w: tensor<24x16x1x1xf16>) -> tensor<2x24x4x8xf16> {
  %y = wf.conv %x, %w <axes = [2, 3], size = [1, 1]> {layout = "nchw", filter_layout = "oihw"}
      : (tensor<2x16x4x8xf16>, tensor<24x16x1x1xf16>) -> tensor<2x24x4x8xf16>
  return %y : tensor<2x24x4x8xf16>
}

// The filter is turned so that its rows are whole vectors.
// CHECK-LABEL: @planes_of_odd_channels
// CHECK: wf.matmul {{.*}}transpose_lhs{{.*}} : (tensor<58x24xf16>, tensor<2x58x32xf16>) -> tensor<2x24x32xf16>
// CHECK-NOT: wf.transpose
func.func @planes_of_odd_channels(%x: tensor<2x58x4x8xf16>, %w: tensor<24x58x1x1xf16>) -> tensor<2x24x4x8xf16> {
  %y = wf.conv %x, %w <axes = [2, 3], size = [1, 1]> {layout = "nchw", filter_layout = "oihw"}
      : (tensor<2x58x4x8xf16>, tensor<24x58x1x1xf16>) -> tensor<2x24x4x8xf16>
  return %y : tensor<2x24x4x8xf16>
}

// CHECK-LABEL: @planes_of_tf32
// CHECK: wf.matmul {{.*}}allow_tf32{{.*}} : (tensor<24x16xf32>, tensor<2x16x32xf32>) -> tensor<2x24x32xf32>
// CHECK-NOT: wf.transpose
func.func @planes_of_tf32(%x: tensor<2x16x4x8xf32>, %w: tensor<24x16x1x1xf32>) -> tensor<2x24x4x8xf32> {
  %y = wf.conv %x, %w <axes = [2, 3], size = [1, 1]> {allow_tf32, layout = "nchw", filter_layout = "oihw"}
      : (tensor<2x16x4x8xf32>, tensor<24x16x1x1xf32>) -> tensor<2x24x4x8xf32>
  return %y : tensor<2x24x4x8xf32>
}
