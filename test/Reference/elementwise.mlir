// RUN: warpfold-opt %s --wf-fold-constants | FileCheck %s

// CHECK-LABEL: @transpose(
// CHECK-NEXT{LITERAL}: dense<[[[0, 3]], [[1, 4]], [[2, 5]]]> : tensor<3x1x2xi8>
func.func @transpose() -> tensor<3x1x2xi8> {
  %x = wf.constant dense<[[[0, 1, 2], [3, 4, 5]]]> : tensor<1x2x3xi8>
  %y = wf.transpose %x [2, 0, 1]
      : (tensor<1x2x3xi8>) -> tensor<3x1x2xi8>
  return %y : tensor<3x1x2xi8>
}

// CHECK-LABEL: @reshape(
// CHECK-NEXT{LITERAL}: dense<[[0, 1], [2, 3]]> : tensor<2x2xi8>
func.func @reshape() -> tensor<2x2xi8> {
  %x = wf.constant dense<[0, 1, 2, 3]> : tensor<4xi8>
  %y = wf.reshape %x
      : (tensor<4xi8>) -> tensor<2x2xi8>
  return %y : tensor<2x2xi8>
}

// CHECK-LABEL: @cast_saturates(
// CHECK-NEXT: dense<[-1, 1, 127, 0, -128]> : tensor<5xi8>
func.func @cast_saturates() -> tensor<5xi8> {
  %x = wf.constant dense<[-1.9, 1.9, 300.0, 0x7FC00000, 0xFF800000]> : tensor<5xf32>
  %y = wf.cast %x
      : (tensor<5xf32>) -> tensor<5xi8>
  return %y : tensor<5xi8>
}

// CHECK-LABEL: @cast_to_unsigned(
// CHECK-NEXT: dense<[0, 200, 255]> : tensor<3xui8>
func.func @cast_to_unsigned() -> tensor<3xui8> {
  %x = wf.constant dense<[-1.9, 200.9, 300.0]> : tensor<3xf32>
  %y = wf.cast %x
      : (tensor<3xf32>) -> tensor<3xui8>
  return %y : tensor<3xui8>
}

// CHECK-LABEL: @cast_wraps(
// CHECK-NEXT: dense<[255, 0]> : tensor<2xui8>
func.func @cast_wraps() -> tensor<2xui8> {
  %x = wf.constant dense<[-1, 256]> : tensor<2xi32>
  %y = wf.cast %x
      : (tensor<2xi32>) -> tensor<2xui8>
  return %y : tensor<2xui8>
}

// CHECK-LABEL: @cast_to_bool(
// CHECK-NEXT: dense<[false, false, true, true]> : tensor<4xi1>
func.func @cast_to_bool() -> tensor<4xi1> {
  %x = wf.constant dense<[0.0, -0.0, 0.5, 0x7FC00000]> : tensor<4xf32>
  %y = wf.cast %x
      : (tensor<4xf32>) -> tensor<4xi1>
  return %y : tensor<4xi1>
}

// CHECK-LABEL: @cast_from_bool(
// CHECK-NEXT: dense<[1.000000e+00, 0.000000e+00]> : tensor<2xf16>
func.func @cast_from_bool() -> tensor<2xf16> {
  %x = wf.constant dense<[true, false]> : tensor<2xi1>
  %y = wf.cast %x
      : (tensor<2xi1>) -> tensor<2xf16>
  return %y : tensor<2xf16>
}

// CHECK-LABEL: @cast_goes_through_f32(
// CHECK-NEXT: dense<2.048000e+03> : tensor<f16>
func.func @cast_goes_through_f32() -> tensor<f16> {
  %x = wf.constant dense<2049.00000001> : tensor<f64>
  %y = wf.cast %x
      : (tensor<f64>) -> tensor<f16>
  return %y : tensor<f16>
}

// CHECK-LABEL: @broadcast(
// CHECK-NEXT{LITERAL}: dense<[[-7.000000e+00, -1.500000e+01], [-6.000000e+00, -1.400000e+01]]> : tensor<2x2xbf16>
func.func @broadcast() -> tensor<2x2xbf16> {
  %x = wf.constant dense<[[1.0], [2.0]]> : tensor<2x1xbf16>
  %w = wf.constant dense<[8.0, 16.0]> : tensor<2xbf16>
  %y = wf.map %x, %w
      : (tensor<2x1xbf16>, tensor<2xbf16>) -> tensor<2x2xbf16> {
  ^bb0(%a: bf16, %b: bf16):
    %r = arith.subf %a, %b : bf16
    wf.yield %r : bf16
  }
  return %y : tensor<2x2xbf16>
}

// CHECK-LABEL: @divsi(
// CHECK-NEXT: dense<[-3, 0, -128]> : tensor<3xi8>
func.func @divsi() -> tensor<3xi8> {
  %x = wf.constant dense<[-7, 5, -128]> : tensor<3xi8>
  %w = wf.constant dense<[2, 0, -1]> : tensor<3xi8>
  %y = wf.map %x, %w
      : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.divsi %a, %b : i8
    wf.yield %r : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @floordivsi(
// CHECK-NEXT: dense<[-4, 0, -128]> : tensor<3xi8>
func.func @floordivsi() -> tensor<3xi8> {
  %x = wf.constant dense<[-7, 5, -128]> : tensor<3xi8>
  %w = wf.constant dense<[2, 0, -1]> : tensor<3xi8>
  %y = wf.map %x, %w
      : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.floordivsi %a, %b : i8
    wf.yield %r : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @ceildivsi(
// CHECK-NEXT: dense<[-3, 0, -128]> : tensor<3xi8>
func.func @ceildivsi() -> tensor<3xi8> {
  %x = wf.constant dense<[-7, 5, -128]> : tensor<3xi8>
  %w = wf.constant dense<[2, 0, -1]> : tensor<3xi8>
  %y = wf.map %x, %w
      : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.ceildivsi %a, %b : i8
    wf.yield %r : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @remsi(
// CHECK-NEXT: dense<[-1, 5, 0]> : tensor<3xi8>
func.func @remsi() -> tensor<3xi8> {
  %x = wf.constant dense<[-7, 5, -128]> : tensor<3xi8>
  %w = wf.constant dense<[2, 0, -1]> : tensor<3xi8>
  %y = wf.map %x, %w
      : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.remsi %a, %b : i8
    wf.yield %r : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @shli(
// CHECK-NEXT: dense<[-4, 0, 0]> : tensor<3xi8>
func.func @shli() -> tensor<3xi8> {
  %x = wf.constant dense<-2> : tensor<i8>
  %w = wf.constant dense<[1, 8, -1]> : tensor<3xi8>
  %y = wf.map %x, %w
      : (tensor<i8>, tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.shli %a, %b : i8
    wf.yield %r : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @shrsi(
// CHECK-NEXT: dense<-1> : tensor<3xi8>
func.func @shrsi() -> tensor<3xi8> {
  %x = wf.constant dense<-2> : tensor<i8>
  %w = wf.constant dense<[1, 8, -1]> : tensor<3xi8>
  %y = wf.map %x, %w
      : (tensor<i8>, tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.shrsi %a, %b : i8
    wf.yield %r : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @shrui(
// CHECK-NEXT: dense<[127, 0, 0]> : tensor<3xi8>
func.func @shrui() -> tensor<3xi8> {
  %x = wf.constant dense<-2> : tensor<i8>
  %w = wf.constant dense<[1, 8, -1]> : tensor<3xi8>
  %y = wf.map %x, %w
      : (tensor<i8>, tensor<3xi8>) -> tensor<3xi8> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.shrui %a, %b : i8
    wf.yield %r : i8
  }
  return %y : tensor<3xi8>
}

// CHECK-LABEL: @ipowi(
// CHECK-NEXT: dense<[81, -1, 0, 1]> : tensor<4xi32>
func.func @ipowi() -> tensor<4xi32> {
  %x = wf.constant dense<[3, -1, 2, 0]> : tensor<4xi32>
  %w = wf.constant dense<[4, -3, -1, 0]> : tensor<4xi32>
  %y = wf.map %x, %w
      : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32> {
  ^bb0(%a: i32, %b: i32):
    %r = math.ipowi %a, %b : i32
    wf.yield %r : i32
  }
  return %y : tensor<4xi32>
}

// CHECK-LABEL: @maximumf(
// CHECK-NEXT: dense<[0x7FC00000, 2.000000e+00]> : tensor<2xf32>
func.func @maximumf() -> tensor<2xf32> {
  %x = wf.constant dense<[0x7FC00000, 1.0]> : tensor<2xf32>
  %w = wf.constant dense<2.0> : tensor<f32>
  %y = wf.map %x, %w
      : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.maximumf %a, %b : f32
    wf.yield %r : f32
  }
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @maxnumf(
// CHECK-NEXT: dense<[2.000000e+00, 3.000000e+00]> : tensor<2xf32>
func.func @maxnumf() -> tensor<2xf32> {
  %x = wf.constant dense<[0x7FC00000, 3.0]> : tensor<2xf32>
  %w = wf.constant dense<2.0> : tensor<f32>
  %y = wf.map %x, %w
      : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.maxnumf %a, %b : f32
    wf.yield %r : f32
  }
  return %y : tensor<2xf32>
}

// CHECK-LABEL: @unsigned_comparison(
// CHECK-NEXT: dense<[true, false]> : tensor<2xi1>
func.func @unsigned_comparison() -> tensor<2xi1> {
  %x = wf.constant dense<[200, 1]> : tensor<2xui8>
  %w = wf.constant dense<100> : tensor<ui8>
  %y = wf.map %x, %w
      : (tensor<2xui8>, tensor<ui8>) -> tensor<2xi1> {
  ^bb0(%a: i8, %b: i8):
    %r = arith.cmpi ugt, %a, %b : i8
    wf.yield %r : i1
  }
  return %y : tensor<2xi1>
}
