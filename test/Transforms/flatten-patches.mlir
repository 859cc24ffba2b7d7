// RUN: warpfold-opt %s --wf-flatten-patches | FileCheck %s

// CHECK-LABEL: @rows_of_whole_vectors_move_nothing
// CHECK-NEXT: %[[X:.*]] = wf.reshape %arg0 {{.*}} -> tensor<4x16x3x48xf16>
// CHECK-NEXT: %[[W:.*]] = wf.reshape %arg1 {{.*}} -> tensor<64x16x1x48xf16>
// CHECK-NEXT: wf.conv %[[X]], %[[W]] <axes = [1, 2], size = [16, 1]> {{.*}} -> tensor<4x1x3x64xf16>
// CHECK-NEXT: wf.reshape
// CHECK-NEXT: return
func.func @rows_of_whole_vectors_move_nothing(%a: tensor<2x32x48x3xf16>, %b: tensor<64x16x16x3xf16>) -> tensor<2x2x3x64xf16> {
  %y = wf.conv %a, %b <axes = [1, 2], size = [16, 16], strides = [16, 16]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x32x48x3xf16>, tensor<64x16x16x3xf16>) -> tensor<2x2x3x64xf16>
  return %y : tensor<2x2x3x64xf16>
}

// CHECK-LABEL: @other_rows_are_gathered
// CHECK: wf.transpose {{.*}} [0, 1, 3, 2, 4, 5] {{.*}} -> tensor<2x2x3x14x14x3xf16>
// CHECK: wf.conv {{.*}} size = [1, 1]> {{.*}} (tensor<2x2x3x588xf16>, tensor<64x1x1x588xf16>)
// CHECK-NEXT: return
func.func @other_rows_are_gathered(%a: tensor<2x28x42x3xf16>, %b: tensor<64x14x14x3xf16>) -> tensor<2x2x3x64xf16> {
  %y = wf.conv %a, %b <axes = [1, 2], size = [14, 14], strides = [14, 14]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x28x42x3xf16>, tensor<64x14x14x3xf16>) -> tensor<2x2x3x64xf16>
  return %y : tensor<2x2x3x64xf16>
}

// CHECK-LABEL: @filter_gradient
// CHECK-NOT: wf.transpose
// CHECK: wf.conv_filter_grad {{.*}} size = [16, 1]> {{.*}} -> tensor<64x16x1x48xf16>
func.func @filter_gradient(%a: tensor<2x32x48x3xf16>, %b: tensor<2x2x3x64xf16>) -> tensor<64x16x16x3xf16> {
  %y = wf.conv_filter_grad %a, %b <axes = [1, 2], size = [16, 16], strides = [16, 16]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x32x48x3xf16>, tensor<2x2x3x64xf16>) -> tensor<64x16x16x3xf16>
  return %y : tensor<64x16x16x3xf16>
}

// CHECK-LABEL: @input_gradient
// CHECK-NOT: wf.transpose
// CHECK: wf.conv_input_grad {{.*}} size = [4, 1], strides = [4, 1]> {{.*}} -> tensor<2x8x3x12xf16>
func.func @input_gradient(%a: tensor<2x2x3x64xf16>, %b: tensor<64x4x4x3xf16>) -> tensor<2x8x12x3xf16> {
  %y = wf.conv_input_grad %a, %b <axes = [1, 2], size = [4, 4], strides = [4, 4]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x2x3x64xf16>, tensor<64x4x4x3xf16>) -> tensor<2x8x12x3xf16>
  return %y : tensor<2x8x12x3xf16>
}

// CHECK-LABEL: @symbolic_multiples
// CHECK: wf.conv {{.*}} size = [16, 1]> {{.*}}#wf.extents<s0 * s1, 1, 3, 64>
func.func @symbolic_multiples(%a: tensor<?x?x48x3xf16, #wf.extents<s0, s1 * 16, 48, 3>>, %b: tensor<64x16x16x3xf16>) -> tensor<?x?x3x64xf16, #wf.extents<s0, s1, 3, 64>>
    attributes {wf.symbols = [#wf.symbol<"n", min = 1, max = 8>, #wf.symbol<"h", min = 16, max = 64, multiple_of = 16>]} {
  %y = wf.conv %a, %b <axes = [1, 2], size = [16, 16], strides = [16, 16]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<?x?x48x3xf16, #wf.extents<s0, s1 * 16, 48, 3>>, tensor<64x16x16x3xf16>) -> tensor<?x?x3x64xf16, #wf.extents<s0, s1, 3, 64>>
  return %y : tensor<?x?x3x64xf16, #wf.extents<s0, s1, 3, 64>>
}

// CHECK-LABEL: @any_symbolic_side_stays
// CHECK-NEXT: wf.conv %arg0, %arg1
// CHECK-NEXT: return
func.func @any_symbolic_side_stays(%a: tensor<2x?x48x3xf16, #wf.extents<2, s0, 48, 3>>, %b: tensor<64x16x16x3xf16>) -> tensor<2x?x3x64xf16, #wf.extents<2, s0 floordiv 16, 3, 64>>
    attributes {wf.symbols = [#wf.symbol<"h", min = 16, max = 64>]} {
  %y = wf.conv %a, %b <axes = [1, 2], size = [16, 16], strides = [16, 16]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x?x48x3xf16, #wf.extents<2, s0, 48, 3>>, tensor<64x16x16x3xf16>) -> tensor<2x?x3x64xf16, #wf.extents<2, s0 floordiv 16, 3, 64>>
  return %y : tensor<2x?x3x64xf16, #wf.extents<2, s0 floordiv 16, 3, 64>>
}

// CHECK-LABEL: @small_patches_stay
// CHECK-NEXT: wf.conv %arg0, %arg1
// CHECK-NEXT: return
func.func @small_patches_stay(%a: tensor<2x8x12x3xf16>, %b: tensor<64x4x4x3xf16>) -> tensor<2x2x3x64xf16> {
  %y = wf.conv %a, %b <axes = [1, 2], size = [4, 4], strides = [4, 4]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x8x12x3xf16>, tensor<64x4x4x3xf16>) -> tensor<2x2x3x64xf16>
  return %y : tensor<2x2x3x64xf16>
}

// CHECK-LABEL: @many_channels_stay
// CHECK-NEXT: wf.conv %arg0, %arg1
// CHECK-NEXT: return
func.func @many_channels_stay(%a: tensor<2x16x24x16xf16>, %b: tensor<64x8x8x16xf16>) -> tensor<2x2x3x64xf16> {
  %y = wf.conv %a, %b <axes = [1, 2], size = [8, 8], strides = [8, 8]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x16x24x16xf16>, tensor<64x8x8x16xf16>) -> tensor<2x2x3x64xf16>
  return %y : tensor<2x2x3x64xf16>
}

// CHECK-LABEL: @overlapping_windows_stay
// CHECK-NEXT: wf.conv %arg0, %arg1
// CHECK-NEXT: return
func.func @overlapping_windows_stay(%a: tensor<2x24x32x3xf16>, %b: tensor<64x16x16x3xf16>) -> tensor<2x2x3x64xf16> {
  %y = wf.conv %a, %b <axes = [1, 2], size = [16, 16], strides = [8, 8]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x24x32x3xf16>, tensor<64x16x16x3xf16>) -> tensor<2x2x3x64xf16>
  return %y : tensor<2x2x3x64xf16>
}

// CHECK-LABEL: @padded_windows_stay
// CHECK-NEXT: wf.conv %arg0, %arg1
// CHECK-NEXT: return
func.func @padded_windows_stay(%a: tensor<2x32x48x3xf16>, %b: tensor<64x16x16x3xf16>) -> tensor<2x2x3x64xf16> {
  %y = wf.conv %a, %b <axes = [1, 2], size = [16, 16], strides = [16, 16], pads_begin = [1, 0]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x32x48x3xf16>, tensor<64x16x16x3xf16>) -> tensor<2x2x3x64xf16>
  return %y : tensor<2x2x3x64xf16>
}

// CHECK-LABEL: @channels_first_take_one_transpose
// CHECK: %[[X:.*]] = wf.reshape %arg0 {{.*}} -> tensor<2x3x2x4x3x4xf16>
// CHECK-NEXT: wf.transpose %[[X]] [0, 2, 4, 1, 3, 5]
// CHECK: wf.transpose %arg1 [0, 3, 1, 2]
// CHECK: wf.conv {{.*}} size = [1, 1]> {{.*}} (tensor<2x2x3x48xf16>, tensor<64x1x1x48xf16>)
func.func @channels_first_take_one_transpose(%x: tensor<2x3x8x12xf16>, %w: tensor<64x4x4x3xf16>) -> tensor<2x2x3x64xf16> {
  %t = wf.transpose %x [0, 2, 3, 1] : (tensor<2x3x8x12xf16>) -> tensor<2x8x12x3xf16>
  %y = wf.conv %t, %w <axes = [1, 2], size = [4, 4], strides = [4, 4]>
      {layout = "nhwc", filter_layout = "ohwi"}
      : (tensor<2x8x12x3xf16>, tensor<64x4x4x3xf16>) -> tensor<2x2x3x64xf16>
  return %y : tensor<2x2x3x64xf16>
}
