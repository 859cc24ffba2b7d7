// RUN: warpfold-opt %s --wf-fold-constants | FileCheck %s

// CHECK-LABEL: @fractional_scales(
// CHECK-NEXT{LITERAL}: dense<[[0, 0, 1, 2, 2, 3], [0, 0, 1, 2, 2, 3], [4, 4, 5, 6, 6, 7]]> : tensor<3x6xi32>
func.func @fractional_scales() -> tensor<3x6xi32> {
  %x = wf.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]> : tensor<3x4xi32>
  %y = wf.resample %x <axes = [0, 1], scales = [1.3, 1.5], mode = nearest, coordinates = asymmetric, rounding = floor, f32_coordinates = true>
      : (tensor<3x4xi32>) -> tensor<3x6xi32>
  return %y : tensor<3x6xi32>
}

// CHECK-LABEL: @by_scale(
// CHECK-NEXT: dense<[0, 0, 0, 1, 1, 1, 2]> : tensor<7xi8>
func.func @by_scale() -> tensor<7xi8> {
  %x = wf.constant dense<[0, 1, 2]> : tensor<3xi8>
  %y = wf.resample %x <axes = [0], scales = [2.6], mode = nearest, coordinates = asymmetric, rounding = floor>
      : (tensor<3xi8>) -> tensor<7xi8>
  return %y : tensor<7xi8>
}

// CHECK-LABEL: @by_size(
// CHECK-NEXT: dense<[0, 0, 0, 1, 1, 2, 2]> : tensor<7xi8>
func.func @by_size() -> tensor<7xi8> {
  %x = wf.constant dense<[0, 1, 2]> : tensor<3xi8>
  %y = wf.resample %x <axes = [0], sizes = [7], mode = nearest, coordinates = asymmetric, rounding = floor>
      : (tensor<3xi8>) -> tensor<7xi8>
  return %y : tensor<7xi8>
}

// CHECK-LABEL: @exact_tie(
// CHECK-NEXT: dense<[{{(0, ){41}(1, )+}}1]> : tensor<82xi8>
func.func @exact_tie() -> tensor<82xi8> {
  %x = wf.constant dense<[0, 1]> : tensor<2xi8>
  %y = wf.resample %x <axes = [0], sizes = [82], mode = nearest, coordinates = asymmetric, rounding = floor>
      : (tensor<2xi8>) -> tensor<82xi8>
  return %y : tensor<82xi8>
}

// CHECK-LABEL: @f32_tie(
// CHECK-NEXT: dense<[{{(0, ){42}(1, )+}}1]> : tensor<82xi8>
func.func @f32_tie() -> tensor<82xi8> {
  %x = wf.constant dense<[0, 1]> : tensor<2xi8>
  %y = wf.resample %x <axes = [0], sizes = [82], mode = nearest, coordinates = asymmetric, rounding = floor, f32_coordinates = true>
      : (tensor<2xi8>) -> tensor<82xi8>
  return %y : tensor<82xi8>
}

// CHECK-LABEL: @round_prefer_floor(
// CHECK-NEXT: dense<[0, 0, 1, 1]> : tensor<4xi8>
func.func @round_prefer_floor() -> tensor<4xi8> {
  %x = wf.constant dense<[0, 1]> : tensor<2xi8>
  %y = wf.resample %x <axes = [0], scales = [2.0], mode = nearest, coordinates = asymmetric, rounding = round_prefer_floor>
      : (tensor<2xi8>) -> tensor<4xi8>
  return %y : tensor<4xi8>
}

// CHECK-LABEL: @round_prefer_ceil(
// CHECK-NEXT: dense<[0, 1, 1, 1]> : tensor<4xi8>
func.func @round_prefer_ceil() -> tensor<4xi8> {
  %x = wf.constant dense<[0, 1]> : tensor<2xi8>
  %y = wf.resample %x <axes = [0], scales = [2.0], mode = nearest, coordinates = asymmetric, rounding = round_prefer_ceil>
      : (tensor<2xi8>) -> tensor<4xi8>
  return %y : tensor<4xi8>
}

// CHECK-LABEL: @ceil(
// CHECK-NEXT: dense<[0, 1, 1, 1, 1, 1]> : tensor<6xi8>
func.func @ceil() -> tensor<6xi8> {
  %x = wf.constant dense<[0, 1]> : tensor<2xi8>
  %y = wf.resample %x <axes = [0], scales = [3.0], mode = nearest, coordinates = asymmetric, rounding = ceil>
      : (tensor<2xi8>) -> tensor<6xi8>
  return %y : tensor<6xi8>
}

// CHECK-LABEL: @nearest_exact(
// CHECK-NEXT: dense<[1, 3]> : tensor<2xi8>
func.func @nearest_exact() -> tensor<2xi8> {
  %x = wf.constant dense<[0, 1, 2, 3]> : tensor<4xi8>
  %y = wf.resample %x <axes = [0], sizes = [2], mode = nearest, coordinates = tf_half_pixel_for_nn, rounding = floor>
      : (tensor<4xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}

// CHECK-LABEL: @align_corners(
// CHECK-NEXT{LITERAL}: dense<[[0], [4], [8], [12], [16], [20], [24], [28]]> : tensor<8x1xi16>
func.func @align_corners() -> tensor<8x1xi16> {
  %x = wf.constant dense<[[0], [7], [14], [21], [28]]> : tensor<5x1xi16>
  %y = wf.resample %x <axes = [0, 1], sizes = [8, 1], mode = linear, coordinates = align_corners>
      : (tensor<5x1xi16>) -> tensor<8x1xi16>
  return %y : tensor<8x1xi16>
}

// CHECK-LABEL: @half_pixel_to_one(
// CHECK-NEXT: dense<4.500000e+00> : tensor<1xf32>
func.func @half_pixel_to_one() -> tensor<1xf32> {
  %x = wf.constant dense<[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]> : tensor<10xf32>
  %y = wf.resample %x <axes = [0], sizes = [1], mode = linear>
      : (tensor<10xf32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}

// CHECK-LABEL: @pytorch_half_pixel_to_one(
// CHECK-NEXT: dense<0.000000e+00> : tensor<1xf32>
func.func @pytorch_half_pixel_to_one() -> tensor<1xf32> {
  %x = wf.constant dense<[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0]> : tensor<10xf32>
  %y = wf.resample %x <axes = [0], sizes = [1], mode = linear, coordinates = pytorch_half_pixel>
      : (tensor<10xf32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}

// CHECK-LABEL: @symmetric(
// CHECK-NEXT: dense<[1.000000e+00, 3.000000e+00]> : tensor<2xf32>
func.func @symmetric() -> tensor<2xf32> {
  %x = wf.constant dense<[0.0, 1.0, 2.0, 3.0, 4.0]> : tensor<5xf32>
  %y = wf.resample %x <axes = [0], scales = [0.5], mode = linear, coordinates = half_pixel_symmetric>
      : (tensor<5xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @crop(
// CHECK-NEXT: dense<[1.000000e+00, 3.000000e+00, 9.000000e+00]> : tensor<3xf32>
func.func @crop() -> tensor<3xf32> {
  %x = wf.constant dense<[0.0, 2.0, 4.0]> : tensor<3xf32>
  %y = wf.resample %x <axes = [0], sizes = [3], mode = linear, coordinates = tf_crop_and_resize, roi = [0.25, 1.25], extrapolation_value = 9.0>
      : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @many_taps(
// CHECK-NEXT: dense<1.000000e+00> : tensor<10xf32>
func.func @many_taps() -> tensor<10xf32> {
  %x = wf.constant dense<1.0> : tensor<941xf32>
  %y = wf.resample %x <axes = [0], sizes = [10], mode = linear, antialias = true, exclude_outside = true>
      : (tensor<941xf32>) -> tensor<10xf32>
  return %y : tensor<10xf32>
}

// CHECK-LABEL: @cubic_antialias_half(
// CHECK-NEXT: dense<[-377, 4286, 1120, -126]> : tensor<4xi16>
func.func @cubic_antialias_half() -> tensor<4xi16> {
  %x = wf.constant dense<[0, 0, 0, 10000, 0, 0, 0, 0]> : tensor<8xi16>
  %y = wf.resample %x <axes = [0], sizes = [4], mode = cubic, antialias = true, exclude_outside = true, cubic_coefficient = -0.5>
      : (tensor<8xi16>) -> tensor<4xi16>
  return %y : tensor<4xi16>
}

// CHECK-LABEL: @cubic_antialias_default(
// CHECK-NEXT: dense<[-561, 4319, 1286, -187]> : tensor<4xi16>
func.func @cubic_antialias_default() -> tensor<4xi16> {
  %x = wf.constant dense<[0, 0, 0, 10000, 0, 0, 0, 0]> : tensor<8xi16>
  %y = wf.resample %x <axes = [0], sizes = [4], mode = cubic, antialias = true, exclude_outside = true>
      : (tensor<8xi16>) -> tensor<4xi16>
  return %y : tensor<4xi16>
}

// CHECK-LABEL: @rounds_to_even(
// CHECK-NEXT: dense<[0, 2]> : tensor<2xui8>
func.func @rounds_to_even() -> tensor<2xui8> {
  %x = wf.constant dense<[0, 1, 2, 3]> : tensor<4xui8>
  %y = wf.resample %x <axes = [0], sizes = [2], mode = linear>
      : (tensor<4xui8>) -> tensor<2xui8>
  return %y : tensor<2xui8>
}

// CHECK-LABEL: @saturates(
// CHECK-NEXT: dense<[0, 0, 0, 128, 255, 255, 255, 255]> : tensor<8xui8>
func.func @saturates() -> tensor<8xui8> {
  %x = wf.constant dense<[0, 0, 255, 255]> : tensor<4xui8>
  %y = wf.resample %x <axes = [0], scales = [2.0], mode = cubic, coordinates = asymmetric>
      : (tensor<4xui8>) -> tensor<8xui8>
  return %y : tensor<8xui8>
}

// CHECK-LABEL: @zero_weight_is_not_read(
// CHECK-NEXT: dense<[1.000000e+00, 0x7F800000, 0x7F800000]> : tensor<3xf32>
func.func @zero_weight_is_not_read() -> tensor<3xf32> {
  %x = wf.constant dense<[1.0, 0x7F800000]> : tensor<2xf32>
  %y = wf.resample %x <axes = [0], sizes = [3], mode = linear, coordinates = align_corners>
      : (tensor<2xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL: @gradient(
// CHECK-NEXT: dense<[1.400000e+01, 4.600000e+01]> : tensor<2xf32>
func.func @gradient() -> tensor<2xf32> {
  %x = wf.constant dense<[4.0, 8.0, 16.0, 32.0]> : tensor<4xf32>
  %y = wf.resample_grad %x <axes = [0], sizes = [4], mode = linear>
      : (tensor<4xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @gradient_of_crop(
// CHECK-NEXT: dense<[1.000000e+00, 3.000000e+00, 2.000000e+00]> : tensor<3xf32>
func.func @gradient_of_crop() -> tensor<3xf32> {
  %x = wf.constant dense<[2.0, 4.0, 8.0]> : tensor<3xf32>
  %y = wf.resample_grad %x <axes = [0], sizes = [3], mode = linear, coordinates = tf_crop_and_resize, roi = [0.25, 1.25]>
      : (tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}
