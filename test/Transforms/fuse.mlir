// RUN: warpfold-opt %s --wf-fuse | FileCheck %s --implicit-check-not=wf.fusion
// RUN: warpfold-opt %s --wf-fuse=enable=false | FileCheck %s --check-prefix=OFF

!t = tensor<8x8xf32>
!half = tensor<8x8xf16>
!column = tensor<8x1xf32>
!wide = tensor<8x16xf32>

// CHECK-LABEL: @chain
// CHECK-NEXT: wf.fusion %arg0
// CHECK: wf.cast
// CHECK-NEXT: wf.transpose
// CHECK-NEXT: wf.reduce sum
// CHECK-NEXT: wf.yield
// OFF-LABEL: @chain
// OFF-COUNT-3: wf.fusion
// OFF-LABEL: @cheap_ops_are_copied
func.func @chain(%x: !half) -> !column {
  %0 = wf.cast %x : (!half) -> !t
  %1 = wf.transpose %0 [1, 0] : (!t) -> !t
  %unused = wf.reduce max %1 [1] : (!t) -> !column
  %2 = wf.reduce sum %1 [1] : (!t) -> !column
  return %2 : !column
}

// CHECK-LABEL: @cheap_ops_are_copied
// CHECK-NEXT: wf.fusion %arg0
// CHECK: wf.cast
// CHECK: wf.fusion %arg0
// CHECK: wf.cast
func.func @cheap_ops_are_copied(%x: !half) -> (!t, !column) {
  %0 = wf.cast %x : (!half) -> !t
  %1 = wf.transpose %0 [1, 0] : (!t) -> !t
  %2 = wf.reduce sum %0 [1] : (!t) -> !column
  return %1, %2 : !t, !column
}

// CHECK-LABEL: @a_further_result
// CHECK-NEXT: %[[BOTH:.*]]:2 = wf.fusion %arg0
// CHECK: return %[[BOTH]]#1, %[[BOTH]]#0
func.func @a_further_result(%x: !t) -> (!t, !half) {
  %0 = wf.transpose %x [1, 0] : (!t) -> !t
  %1 = wf.cast %0 : (!t) -> !half
  return %0, %1 : !t, !half
}

// CHECK-LABEL: @siblings
// CHECK-NEXT: wf.fusion %arg0
// CHECK: wf.reduce min
// CHECK-NEXT: wf.reduce max
func.func @siblings(%x: !t) -> (!column, !column) {
  %0 = wf.reduce min %x [1] : (!t) -> !column
  %1 = wf.reduce max %x [1] : (!t) -> !column
  return %0, %1 : !column, !column
}

// The reshape of the first result is no reason to finish that one early.
// CHECK-LABEL: @small_maps_join_their_reductions
// CHECK-NEXT: :3 = wf.fusion %arg0
// CHECK: wf.reduce min
// CHECK: wf.reduce max
// CHECK: wf.yield
// CHECK: wf.reshape
func.func @small_maps_join_their_reductions(%x: !t)
    -> (tensor<8xf32>, tensor<8x1xf16>, tensor<8x1xi32>) {
  %low = wf.reduce min %x [1] : (!t) -> !column
  %flat = wf.reshape %low : (!column) -> tensor<8xf32>
  %high = wf.reduce max %x [1] : (!t) -> !column
  %0 = wf.cast %high : (!column) -> tensor<8x1xf16>
  %1 = wf.cast %high : (!column) -> tensor<8x1xi32>
  return %flat, %0, %1 : tensor<8xf32>, tensor<8x1xf16>, tensor<8x1xi32>
}

// CHECK-LABEL: @only_small_maps_join
// CHECK-NEXT: wf.fusion %arg2
// CHECK: :2 = wf.fusion %arg0, %arg1
// CHECK: wf.fusion %arg3
func.func @only_small_maps_join(%a: !t, %b: !t, %c: tensor<5000xf32>, %d: tensor<5000xf32>)
    -> (!half, !half, tensor<5000xf16>, tensor<5000xf16>) {
  %0 = wf.cast %a : (!t) -> !half
  %1 = wf.cast %c : (tensor<5000xf32>) -> tensor<5000xf16>
  %2 = wf.cast %b : (!t) -> !half
  %3 = wf.cast %d : (tensor<5000xf32>) -> tensor<5000xf16>
  return %0, %2, %1, %3 : !half, !half, tensor<5000xf16>, tensor<5000xf16>
}

// CHECK-LABEL: @each_result_is_written
// CHECK-NEXT: %[[CAST:.*]] = wf.fusion %arg0
// CHECK: %[[ARGUMENT:.*]] = wf.fusion %arg0
// CHECK: %[[AGAIN:.*]] = wf.fusion %[[CAST]]
// CHECK: return %[[ARGUMENT]], %[[CAST]], %[[AGAIN]]
func.func @each_result_is_written(%x: !t) -> (!t, !column, !column) {
  %0 = wf.reduce sum %x [1] : (!t) -> !column
  return %x, %0, %0 : !t, !column, !column
}

// CHECK-LABEL: @reshapes
// CHECK-NEXT: wf.fusion %arg0
// CHECK-NEXT: ^bb0
// CHECK-NEXT: wf.reshape
// CHECK: return
func.func @reshapes(%x: !t {wf.strides = array<i64: 1, 8>}) -> tensor<64xf32> {
  %0 = wf.reshape %x : (!t) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}

// CHECK-LABEL: @views
// CHECK-NEXT: %[[CUT:.*]] = wf.slice %arg0
// CHECK-NEXT: %[[PRODUCT:.*]] = wf.fusion %[[CUT]], %arg1
// CHECK: %[[COPY:.*]] = wf.fusion %arg1
// CHECK: wf.concat %[[PRODUCT]], %[[COPY]]
// CHECK-NEXT: return
func.func @views(%x: !wide, %y: !t {wf.strides = array<i64: 9, 1>}) -> !wide {
  %0 = wf.slice %x {starts = array<i64: 0, 3>, steps = array<i64: 1, 1>} : (!wide) -> !t
  %1 = wf.matmul %0, %y : (!t, !t) -> !t
  %2 = wf.concat %1, %y {axis = 1} : (!t, !t) -> !wide
  return %2 : !wide
}

// CHECK-LABEL: @strides_that_cublas_cannot_follow
// CHECK-NEXT: %[[COPIES:.*]]:2 = wf.fusion %arg0, %arg1
// CHECK: wf.fusion %[[COPIES]]#0, %[[COPIES]]#1
func.func @strides_that_cublas_cannot_follow(%x: !wide, %y: !t {wf.strides = array<i64: 16, 2>}) -> !t {
  %0 = wf.slice %x {starts = array<i64: 0, 0>, steps = array<i64: 1, 2>} : (!wide) -> !t
  %1 = wf.matmul %0, %y : (!t, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @matmul
// CHECK-NEXT: wf.fusion %arg0
// CHECK: wf.fusion {{.*}}"wf.cast: cuBLAS reads its operands from memory"
// CHECK: wf.fusion {{.*}}"wf.matmul: a matmul runs by itself"
func.func @matmul(%x: !half) -> !half {
  %0 = wf.cast %x : (!half) -> !t
  %1 = wf.matmul %0, %0 : (!t, !t) -> !t
  %2 = wf.cast %1 : (!t) -> !half
  return %2 : !half
}

// CHECK-LABEL: @columns
// CHECK-NEXT: wf.fusion %arg0
// CHECK: wf.fusion {{.*}}"wf.cast: the columns would compute it once for each tap"
// CHECK: wf.pad
// CHECK-NEXT: wf.im2col
// CHECK-NEXT: wf.matmul
func.func @columns(%x: tensor<14xf16>, %w: !t) -> !t {
  %0 = wf.cast %x : (tensor<14xf16>) -> tensor<14xf32>
  %1 = wf.pad edge %0 {begin = array<i64: 1>, end = array<i64: 0>} : (tensor<14xf32>) -> tensor<15xf32>
  %2 = wf.im2col %1 <axes = [0], size = [8]> {tap_axis = 1} : (tensor<15xf32>) -> !t
  %3 = wf.matmul %2, %w : (!t, !t) -> !t
  return %3 : !t
}

// CHECK-LABEL: @scatter
// CHECK-NEXT: wf.fusion
// CHECK: wf.fusion {{.*}}"wf.scatter: a scatter must finish before its result is read"
func.func @scatter(%x: !t, %i: tensor<8xi32>) -> !half {
  %0 = wf.scatter add %x, %i, %x {axis = 0} : (!t, tensor<8xi32>, !t) -> !t
  %1 = wf.cast %0 : (!t) -> !half
  return %1 : !half
}

// CHECK-LABEL: @three_windows
// CHECK-NEXT: wf.fusion
// CHECK: wf.fusion {{.*}}"wf.pool: the kernel is as large as it may be"
func.func @three_windows(%x: tensor<8xf32>) -> tensor<5xf32> {
  %0 = wf.pool max %x <axes = [0], size = [2]> : (tensor<8xf32>) -> tensor<7xf32>
  %1 = wf.pool max %0 <axes = [0], size = [2]> : (tensor<7xf32>) -> tensor<6xf32>
  %2 = wf.pool max %1 <axes = [0], size = [2]> : (tensor<6xf32>) -> tensor<5xf32>
  return %2 : tensor<5xf32>
}

// CHECK-LABEL: @gathered_tiles
// CHECK-NEXT: wf.fusion
// CHECK: wf.fusion {{.*}}"wf.transpose: a reshape or an index scatters the tiles that it needs"
func.func @gathered_tiles(%x: !t, %i: tensor<8xi32>) -> !t {
  %0 = wf.transpose %x [1, 0] : (!t) -> !t
  %1 = wf.gather %0, %i {axis = 0} : (!t, tensor<8xi32>) -> !t
  return %1 : !t
}

!row = tensor<4096xf32>
// CHECK-LABEL: @costly_to_repeat
// CHECK-NEXT: wf.fusion
// CHECK: wf.fusion {{.*}}"wf.map: computing it again for each use would cost more than storing it"
func.func @costly_to_repeat(%x: !row) -> tensor<65536x4096xf32> {
  %0 = wf.map %x : (!row) -> !row {
  ^bb0(%a: f32):
    %r = math.erf %a : f32
    wf.yield %r : f32
  }
  %1 = wf.broadcast %0 : (!row) -> tensor<65536x4096xf32>
  return %1 : tensor<65536x4096xf32>
}

// CHECK-LABEL: @needed_elsewhere
// CHECK-NEXT: wf.fusion
// CHECK: wf.fusion {{.*}}"wf.transpose: other kernels need it too"
func.func @needed_elsewhere(%x: !t) -> (!t, !column) {
  %0 = wf.transpose %x [1, 0] : (!t) -> !t
  %1 = wf.reduce sum %0 [1] : (!t) -> !column
  return %0, %1 : !t, !column
}

// The cast moves to the shape of the transpose.
// CHECK-LABEL: @shapes_are_unified
// CHECK-NEXT: wf.fusion
// CHECK: wf.transpose
// CHECK-NEXT: wf.cast {{.*}} -> tensor<8x8xf16>
// CHECK-NEXT: wf.reshape
func.func @shapes_are_unified(%x: !t) -> tensor<64xf16> {
  %0 = wf.transpose %x [1, 0] : (!t) -> !t
  %1 = wf.reshape %0 : (!t) -> tensor<64xf32>
  %2 = wf.cast %1 : (tensor<64xf32>) -> tensor<64xf16>
  return %2 : tensor<64xf16>
}
