// Every public op and attribute.

func.func @main(
    %x: tensor<2x4x6xf32> {wf.name = "x", wf.alignment = 4},
    %w: tensor<2x4xf32> {wf.strides = array<i64: 1, 2>},
    %seed: tensor<i64>,
    %rows: tensor<?x?xf32, #wf.extents<s0, s1 * 2>>) -> (
    tensor<2x4x6xf32>, tensor<2x4x6xf16>, tensor<2x4x6xui8>, tensor<2x4x6xi1>,
    tensor<2x3xi32>, tensor<7xf32>, tensor<9xi8>, tensor<6x2x4xf32>, tensor<8x6xf32>,
    tensor<3x2x4xf32>, tensor<2x2x6xf32>, tensor<2x6x6xf32>, tensor<3x10xf32>,
    tensor<2x9xf32>, tensor<2x9xf32>, tensor<2x9xf32>, tensor<2x4xf32>, tensor<2x3xf32>,
    tensor<2x4xf32>, tensor<2x3xf32>, tensor<2x4xf32>, tensor<1x1x6xf32>,
    tensor<1x1x6xf32>, tensor<1x1x6xf32>, tensor<1x1x6xf32>, tensor<1x1x6xi64>,
    tensor<1x1x6xi64>, tensor<2x2x6xf32>, tensor<2x6x2xf32>, tensor<2x2x3xf32>,
    tensor<2x2x3xi32>, tensor<2x4x6xf32>, tensor<2x4x3xf32>, tensor<2x4x4xf32>,
    tensor<2x3x4xf32>, tensor<2x2x3xf32>, tensor<2x4x6xf32>, tensor<2x4x6xf32>,
    tensor<2x2x3xf32>, tensor<2x4x9xf32>, tensor<2x4x7xf32>, tensor<2x4x4xf32>,
    tensor<2x4x11xf32>, tensor<2x4x4xf32>, tensor<2x4x7xf32>, tensor<2x4x5xf32>,
    tensor<2x4x6xf32>, tensor<2x4x2x3xf32>, tensor<2x4x6xf32>, tensor<2x2x3xf32>,
    tensor<2x4x6xf32>, tensor<2x2x2xf32>, tensor<?x?xf32, #wf.extents<s0, s1>>,
    tensor<?x?xf32, #wf.extents<s0, s1 * 2 + 1>>,
    tensor<2x1x6xf32>, tensor<2x1x6xf32>, tensor<2x4x6xf32>, tensor<2x4x6xf32>,
    tensor<2x4x6xf32>, tensor<2x4x6xf32>, tensor<2x4x6xf32>, tensor<2x4x6xi32>,
    tensor<2x4x3xi64>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>,
    tensor<2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x2x3xf32>,
    tensor<2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x4x6xf32>, tensor<2x4x6xui8>,
    tensor<2x4xi8>, tensor<2x4x6xf32>, tensor<2x2x6xi32>, tensor<2x2x3xf32>,
    tensor<2x4x10xf32>, tensor<2x2x6xf32>)
    attributes {wf.symbols = [#wf.symbol<"rows", min = 1, max = 8>,
                              #wf.symbol<"columns", min = 2, max = 32, multiple_of = 2>]} {
  // Elements
  %bias = wf.constant dense<[1.0, -2.0, 0.5, 4.0, 0.0, 3.0]> : tensor<6xf32>
  %sum = wf.map %x, %bias : (tensor<2x4x6xf32>, tensor<6xf32>) -> tensor<2x4x6xf32> {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.addf %a, %b : f32
    %1 = math.absf %0 : f32
    wf.yield %1 : f32
  }
  %f64 = wf.cast %sum
      : (tensor<2x4x6xf32>) -> tensor<2x4x6xf64>
  %f16 = wf.cast %f64
      : (tensor<2x4x6xf64>) -> tensor<2x4x6xf16>
  %bf16 = wf.cast %f16
      : (tensor<2x4x6xf16>) -> tensor<2x4x6xbf16>
  %ui16 = wf.cast %bf16
      : (tensor<2x4x6xbf16>) -> tensor<2x4x6xui16>
  %i64 = wf.cast %ui16
      : (tensor<2x4x6xui16>) -> tensor<2x4x6xi64>
  %i32 = wf.cast %i64
      : (tensor<2x4x6xi64>) -> tensor<2x4x6xi32>
  %i16 = wf.cast %i32
      : (tensor<2x4x6xi32>) -> tensor<2x4x6xi16>
  %i8 = wf.cast %i16
      : (tensor<2x4x6xi16>) -> tensor<2x4x6xi8>
  %ui8 = wf.cast %i8
      : (tensor<2x4x6xi8>) -> tensor<2x4x6xui8>
  %i1 = wf.cast %ui8
      : (tensor<2x4x6xui8>) -> tensor<2x4x6xi1>
  %iota = wf.iota {axis = 1} : tensor<2x3xi32>
  %offset = wf.constant dense<5> : tensor<i64>
  %normal = wf.random normal %seed, %offset : tensor<7xf32>
  %dice = wf.random uniform %seed, %offset {low = 1, high = 7} : tensor<9xi8>

  // Layout
  %transposed = wf.transpose %x [2, 0, 1]
      : (tensor<2x4x6xf32>) -> tensor<6x2x4xf32>
  %matrix = wf.reshape %x
      : (tensor<2x4x6xf32>) -> tensor<8x6xf32>
  %broadcast = wf.broadcast %w
      : (tensor<2x4xf32>) -> tensor<3x2x4xf32>
  %slice = wf.slice %x {starts = array<i64: 0, 1, 5>, steps = array<i64: 1, 2, -1>}
      : (tensor<2x4x6xf32>) -> tensor<2x2x6xf32>
  %concat = wf.concat %x, %slice {axis = 1}
      : (tensor<2x4x6xf32>, tensor<2x2x6xf32>) -> tensor<2x6x6xf32>
  %constant = wf.pad constant %w {begin = array<i64: 0, 2>, end = array<i64: 1, 1>,
      interior = array<i64: 0, 1>, value = 9.0 : f32}
      : (tensor<2x4xf32>) -> tensor<3x10xf32>
  %reflect = wf.pad reflect %w {begin = array<i64: 0, 2>, end = array<i64: 0, 3>}
      : (tensor<2x4xf32>) -> tensor<2x9xf32>
  %edge = wf.pad edge %w {begin = array<i64: 0, 2>, end = array<i64: 0, 3>}
      : (tensor<2x4xf32>) -> tensor<2x9xf32>
  %wrap = wf.pad wrap %w {begin = array<i64: 0, 2>, end = array<i64: 0, 3>}
      : (tensor<2x4xf32>) -> tensor<2x9xf32>
  %pad_grad = wf.pad_grad reflect %wrap {begin = array<i64: 0, 2>, end = array<i64: 0, 3>}
      : (tensor<2x9xf32>) -> tensor<2x4xf32>

  // Indexing
  %list = wf.constant dense<[3, -1, 0]> : tensor<3xi64>
  %gather = wf.gather %w, %list {axis = 1}
      : (tensor<2x4xf32>, tensor<3xi64>) -> tensor<2x3xf32>
  %scatter = wf.scatter add %w, %list, %gather {axis = 1}
      : (tensor<2x4xf32>, tensor<3xi64>, tensor<2x3xf32>) -> tensor<2x4xf32>
  %elements = wf.gather_elements %w, %iota {axis = 1}
      : (tensor<2x4xf32>, tensor<2x3xi32>) -> tensor<2x3xf32>
  %replaced = wf.scatter_elements replace %w, %iota, %gather {axis = 1}
      : (tensor<2x4xf32>, tensor<2x3xi32>, tensor<2x3xf32>) -> tensor<2x4xf32>

  // Reductions and products
  %reduce_sum = wf.reduce sum %x [0, 1]
      : (tensor<2x4x6xf32>) -> tensor<1x1x6xf32>
  %reduce_product = wf.reduce product %x [0, 1]
      : (tensor<2x4x6xf32>) -> tensor<1x1x6xf32>
  %reduce_min = wf.reduce min %x [0, 1]
      : (tensor<2x4x6xf32>) -> tensor<1x1x6xf32>
  %reduce_max = wf.reduce max %x [0, 1]
      : (tensor<2x4x6xf32>) -> tensor<1x1x6xf32>
  %reduce_argmin = wf.reduce argmin %x [0, 1]
      : (tensor<2x4x6xf32>) -> tensor<1x1x6xi64>
  %reduce_argmax = wf.reduce argmax %x [0, 1]
      : (tensor<2x4x6xf32>) -> tensor<1x1x6xi64>
  %product = wf.matmul %w, %x
      : (tensor<2x4xf32>, tensor<2x4x6xf32>) -> tensor<2x2x6xf32>
  %on_tensor_cores = wf.matmul %w, %x {wf.tensor_cores}
      : (tensor<2x4xf32>, tensor<2x4x6xf32>) -> tensor<2x2x6xf32>
  %pair = wf.constant dense<[1.0, -3.0]> : tensor<2xf32>
  %gemm = wf.matmul %x, %w, %pair {transpose_lhs, transpose_rhs, alpha = 2.0,
      beta = 0.5, allow_tf32}
      : (tensor<2x4x6xf32>, tensor<2x4xf32>, tensor<2xf32>) -> tensor<2x6x2xf32>

  // Pooling
  %max, %where = wf.pool max %x <axes = [1, 2], size = [2, 2], strides = [2, 2]>
      {index_axes = array<i64: 1, 2>}
      : (tensor<2x4x6xf32>) -> (tensor<2x2x3xf32>, tensor<2x2x3xi32>)
  %max_grad = wf.pool_grad max %max indices(%where)
      <axes = [1, 2], size = [2, 2], strides = [2, 2]> {index_axes = array<i64: 1, 2>}
      : (tensor<2x2x3xf32>, tensor<2x2x3xi32>) -> tensor<2x4x6xf32>
  %average = wf.pool average %x <axes = [2], size = [3], strides = [2], dilations = [2],
      pads_begin = [1], pads_end = [1], ceil_mode = true> {count_include_pad}
      : (tensor<2x4x6xf32>) -> tensor<2x4x3xf32>
  %divided = wf.pool average %x <axes = [2], size = [3]> {divisor = 2}
      : (tensor<2x4x6xf32>) -> tensor<2x4x4xf32>
  %adaptive = wf.pool average %x <axes = [1, 2], adaptive = [3, 4]>
      : (tensor<2x4x6xf32>) -> tensor<2x3x4xf32>
  %lp = wf.pool lp %x <axes = [1, 2], size = [2, 2], strides = [2, 2]> {p = 3.0}
      : (tensor<2x4x6xf32>) -> tensor<2x2x3xf32>
  %lp_grad = wf.pool_grad lp %max input(%x)
      <axes = [1, 2], size = [2, 2], strides = [2, 2]> {p = 2.0}
      : (tensor<2x2x3xf32>, tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %unpool = wf.unpool %lp, %where {index_axes = array<i64: 1, 2>}
      : (tensor<2x2x3xf32>, tensor<2x2x3xi32>) -> tensor<2x4x6xf32>
  %unpool_grad = wf.unpool_grad %sum, %where {index_axes = array<i64: 1, 2>}
      : (tensor<2x4x6xf32>, tensor<2x2x3xi32>) -> tensor<2x2x3xf32>

  // Resampling
  %half_pixel = wf.resample %x <axes = [2], scales = [1.5], mode = linear,
      coordinates = half_pixel>
      : (tensor<2x4x6xf32>) -> tensor<2x4x9xf32>
  %half_pixel_symmetric = wf.resample %x <axes = [2], scales = [1.3], mode = linear,
      coordinates = half_pixel_symmetric>
      : (tensor<2x4x6xf32>) -> tensor<2x4x7xf32>
  %pytorch_half_pixel = wf.resample %x <axes = [2], sizes = [4], mode = cubic,
      cubic_coefficient = -0.5 : f64, exclude_outside = true, antialias = true,
      coordinates = pytorch_half_pixel>
      : (tensor<2x4x6xf32>) -> tensor<2x4x4xf32>
  %align_corners = wf.resample %x <axes = [2], sizes = [11], mode = nearest, rounding = round_prefer_ceil,
      coordinates = align_corners>
      : (tensor<2x4x6xf32>) -> tensor<2x4x11xf32>
  %asymmetric = wf.resample %x <axes = [2], sizes = [4], mode = nearest, rounding = round_prefer_floor,
      coordinates = asymmetric>
      : (tensor<2x4x6xf32>) -> tensor<2x4x4xf32>
  %tf_half_pixel_for_nn = wf.resample %x <axes = [2], sizes = [7], mode = nearest,
      rounding = floor, f32_coordinates = true,
      coordinates = tf_half_pixel_for_nn>
      : (tensor<2x4x6xf32>) -> tensor<2x4x7xf32>
  %tf_crop_and_resize = wf.resample %x <axes = [2], sizes = [5], mode = nearest,
      rounding = ceil, roi = [0.25, 1.25], extrapolation_value = 7.0 : f64,
      coordinates = tf_crop_and_resize>
      : (tensor<2x4x6xf32>) -> tensor<2x4x5xf32>
  %f32_scales = wf.resample %x <axes = [2], scales = [1.7], mode = nearest, f32_scales = true>
      : (tensor<2x4x6xf32>) -> tensor<2x4x10xf32>
  %resample_grad = wf.resample_grad %half_pixel <axes = [2], sizes = [9], mode = cubic>
      : (tensor<2x4x9xf32>) -> tensor<2x4x6xf32>

  // Convolution
  %columns = wf.im2col %x <axes = [2], size = [2], strides = [2]> {tap_axis = 2}
      : (tensor<2x4x6xf32>) -> tensor<2x4x2x3xf32>
  %image = wf.col2im %columns <axes = [2], size = [2], strides = [2]> {tap_axis = 2}
      : (tensor<2x4x2x3xf32>) -> tensor<2x4x6xf32>
  %filter = wf.reshape %w
      : (tensor<2x4xf32>) -> tensor<2x2x2xf32>
  %conv = wf.conv %x, %filter <axes = [2], size = [2], strides = [2]>
      {layout = "ncw", filter_layout = "oiw", groups = 2, allow_tf32}
      : (tensor<2x4x6xf32>, tensor<2x2x2xf32>) -> tensor<2x2x3xf32>
  %input_grad = wf.conv_input_grad %conv, %filter <axes = [2], size = [2], strides = [2]>
      {layout = "ncw", filter_layout = "oiw", groups = 2, allow_tf32}
      : (tensor<2x2x3xf32>, tensor<2x2x2xf32>) -> tensor<2x4x6xf32>
  %filter_grad = wf.conv_filter_grad %x, %conv <axes = [2], size = [2], strides = [2]>
      {layout = "ncw", filter_layout = "oiw", groups = 2, allow_tf32}
      : (tensor<2x4x6xf32>, tensor<2x2x3xf32>) -> tensor<2x2x2xf32>

  // Norms, scans and sorts
  %mean, %variance = wf.moments %x [1]
      : (tensor<2x4x6xf32>) -> (tensor<2x1x6xf32>, tensor<2x1x6xf32>)
  %normalized = wf.normalize %x [1, 2] {epsilon = 0.125}
      : (tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %softmax = wf.softmax %x [2] {zero_masked}
      : (tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %log_softmax = wf.softmax %x [1] {log}
      : (tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %sums = wf.scan sum %x {axis = 2}
      : (tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %products = wf.scan product %x {axis = 1}
      : (tensor<2x4x6xf32>) -> tensor<2x4x6xf32>
  %ascending = wf.argsort %x {axis = 1}
      : (tensor<2x4x6xf32>) -> tensor<2x4x6xi32>
  %best = wf.argsort %x {axis = 2, descending}
      : (tensor<2x4x6xf32>) -> tensor<2x4x3xi64>

  // Scatters that combine
  %scatter_product = wf.scatter product %w, %list, %elements {axis = 1}
      : (tensor<2x4xf32>, tensor<3xi64>, tensor<2x3xf32>) -> tensor<2x4xf32>
  %scatter_min = wf.scatter min %w, %list, %elements {axis = 1}
      : (tensor<2x4xf32>, tensor<3xi64>, tensor<2x3xf32>) -> tensor<2x4xf32>
  %scatter_max = wf.scatter max %w, %list, %elements {axis = 1}
      : (tensor<2x4xf32>, tensor<3xi64>, tensor<2x3xf32>) -> tensor<2x4xf32>

  // Warps
  %down = wf.constant dense<[[[-1.25, 0.5, 1.75], [2.25, 3.5, 4.75]]]> : tensor<1x2x3xf32>
  %across = wf.constant dense<[[[0.25, 5.5, -0.75], [6.25, 2.75, 1.5]]]> : tensor<1x2x3xf32>
  %span = wf.constant dense<1.5> : tensor<1x2x3xf32>
  %zeros = wf.warp linear zeros %x, %down, %across {axes = array<i64: 1, 2>}
      : (tensor<2x4x6xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<2x2x3xf32>
  %border = wf.warp nearest border %x, %down, %across {axes = array<i64: 1, 2>}
      : (tensor<2x4x6xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<2x2x3xf32>
  %mirrored = wf.warp cubic reflect %x, %down, %across {axes = array<i64: 1, 2>}
      : (tensor<2x4x6xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<2x2x3xf32>
  %reflect_centers = wf.warp linear reflect_centers %x, %down, %across {axes = array<i64: 1, 2>}
      : (tensor<2x4x6xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<2x2x3xf32>
  %slope = wf.warp linear zeros %x, %down, %across
      {axes = array<i64: 1, 2>, derivative = 1}
      : (tensor<2x4x6xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<2x2x3xf32>
  %areas = wf.warp linear margin %x, %down, %across, %span, %span
      {axes = array<i64: 1, 2>, averages}
      : (tensor<2x4x6xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>,
         tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<2x2x3xf32>
  %warp_grad = wf.warp_grad linear zeros %max, %down, %across {axes = array<i64: 1, 2>}
      : (tensor<2x2x3xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<2x4x6xf32>

  // Eight bits
  %step = wf.constant dense<0.5> : tensor<f32>
  %middle = wf.constant dense<100> : tensor<ui8>
  %zero = wf.constant dense<0> : tensor<i8>
  %zero_e4 = wf.constant dense<0.0> : tensor<f8E4M3FN>
  %zero_e5 = wf.constant dense<0.0> : tensor<f8E5M2>
  %bytes = wf.quantize %x, %step, %middle
      : (tensor<2x4x6xf32>, tensor<f32>, tensor<ui8>) -> tensor<2x4x6xui8>
  %signed = wf.quantize %w, %step, %zero
      : (tensor<2x4xf32>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  %dequantized = wf.dequantize %bytes, %step, %middle
      : (tensor<2x4x6xui8>, tensor<f32>, tensor<ui8>) -> tensor<2x4x6xf32>
  %exact = wf.matmul %signed, %bytes {widens}
      : (tensor<2x4xi8>, tensor<2x4x6xui8>) -> tensor<2x2x6xi32>
  %e4 = wf.quantize %x, %step, %zero_e4
      : (tensor<2x4x6xf32>, tensor<f32>, tensor<f8E4M3FN>) -> tensor<2x4x6xf8E4M3FN>
  %e5 = wf.quantize %filter, %step, %zero_e5 {overflows}
      : (tensor<2x2x2xf32>, tensor<f32>, tensor<f8E5M2>) -> tensor<2x2x2xf8E5M2>
  %widened = wf.conv %e4, %e5 <axes = [2], size = [2], strides = [2]>
      {layout = "ncw", filter_layout = "oiw", groups = 2, widens}
      : (tensor<2x4x6xf8E4M3FN>, tensor<2x2x2xf8E5M2>) -> tensor<2x2x3xf32>

  // Symbolic extents
  %halved = wf.pool max %rows <axes = [1], size = [2], strides = [2]>
      : (tensor<?x?xf32, #wf.extents<s0, s1 * 2>>) -> tensor<?x?xf32, #wf.extents<s0, s1>>
  %restored = wf.resample %halved
      <axes = [1], mode = linear, extents = <s1 * 2 + 1>>
      : (tensor<?x?xf32, #wf.extents<s0, s1>>) -> tensor<?x?xf32, #wf.extents<s0, s1 * 2 + 1>>

  return
      %sum, %f16, %ui8, %i1, %iota, %normal, %dice, %transposed, %matrix, %broadcast,
      %slice, %concat, %constant, %reflect, %edge, %wrap, %pad_grad, %gather, %scatter,
      %elements, %replaced, %reduce_sum, %reduce_product, %reduce_min, %reduce_max,
      %reduce_argmin, %reduce_argmax, %product, %gemm, %max, %where, %max_grad,
      %average, %divided, %adaptive, %lp, %lp_grad, %unpool, %unpool_grad, %half_pixel,
      %half_pixel_symmetric, %pytorch_half_pixel, %align_corners, %asymmetric,
      %tf_half_pixel_for_nn, %tf_crop_and_resize, %resample_grad, %columns, %image,
      %conv, %input_grad, %filter_grad, %halved, %restored,
      %mean, %variance, %normalized, %softmax, %log_softmax, %sums, %products, %ascending,
      %best, %scatter_product, %scatter_min, %scatter_max, %zeros, %border, %mirrored,
      %reflect_centers, %slope, %areas, %warp_grad, %bytes, %signed, %dequantized, %exact,
      %widened, %f32_scales, %on_tensor_cores :
      tensor<2x4x6xf32>, tensor<2x4x6xf16>, tensor<2x4x6xui8>, tensor<2x4x6xi1>,
      tensor<2x3xi32>, tensor<7xf32>, tensor<9xi8>, tensor<6x2x4xf32>, tensor<8x6xf32>,
      tensor<3x2x4xf32>, tensor<2x2x6xf32>, tensor<2x6x6xf32>, tensor<3x10xf32>,
      tensor<2x9xf32>, tensor<2x9xf32>, tensor<2x9xf32>, tensor<2x4xf32>,
      tensor<2x3xf32>, tensor<2x4xf32>, tensor<2x3xf32>, tensor<2x4xf32>,
      tensor<1x1x6xf32>, tensor<1x1x6xf32>, tensor<1x1x6xf32>, tensor<1x1x6xf32>,
      tensor<1x1x6xi64>, tensor<1x1x6xi64>, tensor<2x2x6xf32>, tensor<2x6x2xf32>,
      tensor<2x2x3xf32>, tensor<2x2x3xi32>, tensor<2x4x6xf32>, tensor<2x4x3xf32>,
      tensor<2x4x4xf32>, tensor<2x3x4xf32>, tensor<2x2x3xf32>, tensor<2x4x6xf32>,
      tensor<2x4x6xf32>, tensor<2x2x3xf32>, tensor<2x4x9xf32>, tensor<2x4x7xf32>,
      tensor<2x4x4xf32>, tensor<2x4x11xf32>, tensor<2x4x4xf32>, tensor<2x4x7xf32>,
      tensor<2x4x5xf32>, tensor<2x4x6xf32>, tensor<2x4x2x3xf32>, tensor<2x4x6xf32>,
      tensor<2x2x3xf32>, tensor<2x4x6xf32>, tensor<2x2x2xf32>,
      tensor<?x?xf32, #wf.extents<s0, s1>>, tensor<?x?xf32, #wf.extents<s0, s1 * 2 + 1>>,
      tensor<2x1x6xf32>, tensor<2x1x6xf32>, tensor<2x4x6xf32>, tensor<2x4x6xf32>,
      tensor<2x4x6xf32>, tensor<2x4x6xf32>, tensor<2x4x6xf32>, tensor<2x4x6xi32>,
      tensor<2x4x3xi64>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>,
      tensor<2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x2x3xf32>,
      tensor<2x2x3xf32>, tensor<2x2x3xf32>, tensor<2x4x6xf32>, tensor<2x4x6xui8>,
      tensor<2x4xi8>, tensor<2x4x6xf32>, tensor<2x2x6xi32>, tensor<2x2x3xf32>,
      tensor<2x4x10xf32>, tensor<2x2x6xf32>
}
