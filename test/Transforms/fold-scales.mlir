// RUN: warpfold-opt %s --wf-fold-constants | FileCheck %s
// RUN: warpfold-opt %s --wf-conv-to-im2col --wf-fold-constants | FileCheck %s --check-prefix=LOWERED

!half = tensor<1x2x5xf16>
!single = tensor<1x2x5xf32>
!channels = tensor<2x1xf32>

// The scales are 3 / 2 and 1 / 4.
// CHECK-LABEL: @batch_norm
// CHECK-NEXT{LITERAL}: wf.constant dense<[[[3.000000e+00]], [[1.000000e+00]]]> : tensor<2x1x1xf32>
// CHECK-NEXT: wf.conv
// CHECK-NEXT{LITERAL}: wf.constant dense<[[8.500000e+00], [1.800000e+01]]> : tensor<2x1xf32>
// CHECK-NEXT: wf.map
// CHECK-NEXT: ^bb0(%[[X:.*]]: f32, %[[BIAS:.*]]: f32):
// CHECK-NEXT: arith.addf %[[X]], %[[BIAS]]
// CHECK-NEXT: arith.constant
// CHECK-NEXT: arith.maximumf
// CHECK-NEXT: wf.yield
// LOWERED-LABEL: @batch_norm
// LOWERED{LITERAL}: wf.constant dense<[[[3.000000e+00]], [[1.000000e+00]]]>
// LOWERED-NOT: arith.mulf
func.func @batch_norm(%x: !single) -> !single {
  %w = wf.constant dense<[[[2.0]], [[4.0]]]> : tensor<2x1x1xf32>
  %0 = wf.conv %x, %w <axes = [2], size = [1]> {layout = "ncw", filter_layout = "oiw", groups = 2}
      : (!single, tensor<2x1x1xf32>) -> !single
  %mean = wf.constant dense<[[1.0], [8.0]]> : !channels
  %2 = wf.map %0, %mean : (!single, !channels) -> !single {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    wf.yield %d : f32
  }
  %variance = wf.constant dense<[[4.0], [16.0]]> : !channels
  %gain = wf.constant dense<[[3.0], [1.0]]> : !channels
  %bias = wf.constant dense<[[10.0], [20.0]]> : !channels
  %3 = wf.map %2, %variance, %gain, %bias : (!single, !channels, !channels, !channels) -> !single {
  ^bb0(%a: f32, %v: f32, %g: f32, %b: f32):
    %deviation = math.sqrt %v : f32
    %normal = arith.divf %a, %deviation : f32
    %y = math.fma %normal, %g, %b : f32
    %zero = arith.constant 0.0 : f32
    %positive = arith.maximumf %y, %zero : f32
    wf.yield %positive : f32
  }
  return %3 : !single
}

// CHECK-LABEL: @narrow_weights
// CHECK-NEXT{LITERAL}: wf.constant dense<[[[2.000000e+00]], [[4.000000e+00]]]> : tensor<2x1x1xf16>
// CHECK-NEXT: wf.conv
// CHECK-NEXT: wf.cast
// CHECK-NEXT{LITERAL}: wf.constant dense<[[1.500000e+00], [2.500000e-01]]> : tensor<2x1xf32>
// CHECK-NEXT{LITERAL}: wf.constant dense<[[8.500000e+00], [1.800000e+01]]> : tensor<2x1xf32>
// CHECK-NEXT: wf.map
// CHECK-NEXT: ^bb0(%[[X:.*]]: f32, %[[SCALE:.*]]: f32, %[[BIAS:.*]]: f32):
// CHECK-NEXT: math.fma %[[X]], %[[SCALE]], %[[BIAS]]
// CHECK-NEXT: arith.constant
// CHECK-NEXT: arith.maximumf
// LOWERED-LABEL: @narrow_weights
func.func @narrow_weights(%x: !half) -> !half {
  %w = wf.constant dense<[[[2.0]], [[4.0]]]> : tensor<2x1x1xf16>
  %0 = wf.conv %x, %w <axes = [2], size = [1]> {layout = "ncw", filter_layout = "oiw", groups = 2}
      : (!half, tensor<2x1x1xf16>) -> !half
  %1 = wf.cast %0 : (!half) -> !single
  %mean = wf.constant dense<[[1.0], [8.0]]> : !channels
  %2 = wf.map %1, %mean : (!single, !channels) -> !single {
  ^bb0(%a: f32, %m: f32):
    %d = arith.subf %a, %m : f32
    wf.yield %d : f32
  }
  %variance = wf.constant dense<[[4.0], [16.0]]> : !channels
  %gain = wf.constant dense<[[3.0], [1.0]]> : !channels
  %bias = wf.constant dense<[[10.0], [20.0]]> : !channels
  %3 = wf.map %2, %variance, %gain, %bias : (!single, !channels, !channels, !channels) -> !single {
  ^bb0(%a: f32, %v: f32, %g: f32, %b: f32):
    %deviation = math.sqrt %v : f32
    %normal = arith.divf %a, %deviation : f32
    %y = math.fma %normal, %g, %b : f32
    %zero = arith.constant 0.0 : f32
    %positive = arith.maximumf %y, %zero : f32
    wf.yield %positive : f32
  }
  %4 = wf.cast %3 : (!single) -> !half
  return %4 : !half
}

!matrix = tensor<2x2xf32>

// CHECK-LABEL: @only_a_scale
// CHECK-NEXT{LITERAL}: wf.constant dense<[[1.000000e+01, 2.000000e+02], [3.000000e+01, 4.000000e+02]]>
// CHECK-NEXT: %[[Y:.*]] = wf.matmul
// CHECK-NEXT: return %[[Y]]
// LOWERED-LABEL: @only_a_scale
func.func @only_a_scale(%x: !matrix) -> !matrix {
  %w = wf.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !matrix
  %s = wf.constant dense<[10.0, 100.0]> : tensor<2xf32>
  %0 = wf.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %1 = wf.broadcast %s : (tensor<2xf32>) -> !matrix
  %2 = wf.map %1, %0 : (!matrix, !matrix) -> !matrix {
  ^bb0(%a: f32, %b: f32):
    %p = arith.mulf %a, %b : f32
    wf.yield %p : f32
  }
  return %2 : !matrix
}

// CHECK-LABEL: @along_another_axis
// CHECK: arith.mulf
func.func @along_another_axis(%x: !matrix) -> !matrix {
  %w = wf.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !matrix
  %s = wf.constant dense<[[10.0], [100.0]]> : !channels
  %0 = wf.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %1 = wf.map %0, %s : (!matrix, !channels) -> !matrix {
  ^bb0(%a: f32, %b: f32):
    %p = arith.mulf %a, %b : f32
    wf.yield %p : f32
  }
  return %1 : !matrix
}

// CHECK-LABEL: @product_used_twice
// CHECK: arith.negf
func.func @product_used_twice(%x: !matrix) -> (!matrix, !matrix) {
  %w = wf.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !matrix
  %0 = wf.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %1 = wf.map %0 : (!matrix) -> !matrix {
  ^bb0(%a: f32):
    %n = arith.negf %a : f32
    wf.yield %n : f32
  }
  return %0, %1 : !matrix, !matrix
}

!small = tensor<2x2xf16>

// CHECK-LABEL: @narrow_steps
// CHECK: wf.constant dense<6.000000e+00> : tensor<2xf32>
// CHECK: arith.extf
// CHECK-NEXT: math.fma
// CHECK-NEXT: arith.truncf
// CHECK-NEXT: wf.yield
func.func @narrow_steps(%x: !small) -> !small {
  %w = wf.constant dense<[[1.0, 2.0], [3.0, 60000.0]]> : !small
  %0 = wf.matmul %x, %w : (!small, !small) -> !small
  %1 = wf.map %0 : (!small) -> !small {
  ^bb0(%a: f16):
    %two = arith.constant 2.0 : f16
    %three = arith.constant 3.0 : f16
    %p = arith.mulf %a, %two : f16
    %q = arith.mulf %p, %three : f16
    wf.yield %q : f16
  }
  return %1 : !small
}

// CHECK-LABEL: @out_of_range
// CHECK-COUNT-2: arith.mulf
func.func @out_of_range(%x: !matrix) -> (!matrix, !matrix) {
  %large = wf.constant dense<[[1.0, 2.0], [3.0, 3.0e38]]> : !matrix
  %0 = wf.matmul %x, %large : (!matrix, !matrix) -> !matrix
  %overflows = wf.map %0 : (!matrix) -> !matrix {
  ^bb0(%a: f32):
    %k = arith.constant 2.0 : f32
    %p = arith.mulf %a, %k : f32
    wf.yield %p : f32
  }
  %w = wf.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !matrix
  %1 = wf.matmul %x, %w : (!matrix, !matrix) -> !matrix
  %narrow = wf.cast %1 : (!matrix) -> !small
  %after_a_cast = wf.map %narrow : (!small) -> !matrix {
  ^bb0(%a: f16):
    %wide = arith.extf %a : f16 to f32
    %k = arith.constant 1.0e6 : f32
    %p = arith.mulf %wide, %k : f32
    wf.yield %p : f32
  }
  return %overflows, %after_a_cast : !matrix, !matrix
}
