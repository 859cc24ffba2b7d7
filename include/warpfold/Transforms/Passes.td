//===- Passes.td - Passes on tensor graphs --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_TRANSFORMS_PASSES_TD
#define WARPFOLD_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ChooseLayoutsPass : Pass<"wf-choose-layouts", "func::FuncOp"> {
  let summary = "Moves transposes to where they cost least, and cancels them";
  let description = [{
    Most ops run in any layout once their attributes are permuted. A matmul can
    transpose its operands and its result, and a convolution or its gradient runs
    channels first or, with one group, channels last. One that is depthwise runs in
    any layout. Any other that may use tensor cores runs channels last, unless it
    is pointwise. A reshape that splits an image's channels into groups, or merges
    them, runs in any layout that keeps those axes together. Arguments, results,
    columns and other reshapes keep their layouts. The pass chooses the rest to lower
    this estimate:

    | what | passes over the tensor |
    |---|---|
    | a transpose of a constant, or of unit axes | 0 |
    | a transpose that can join a kernel that is bound by memory | 1/8 |
    | any other transpose | 1 |
    | channels not last, in a depthwise convolution or in a pointwise one that can be a matmul | 1/16, of both images |
    | channels first, in any other pointwise convolution that may use tensor cores | 1/2, of both images |

    In each connected region it tries the layouts that occur there, each on the
    first ops up to any point and on the last ops from any point. That takes
    linear time. It changes layouts only to lower the estimate.

    ```mlir
    %t = wf.transpose %x [1, 0] : (tensor<8x3xf32>) -> tensor<3x8xf32>
    %y = wf.pool max %t <axes = [1], size = [4], strides = [4]>
        : (tensor<3x8xf32>) -> tensor<3x2xf32>
    ```

    becomes

    ```mlir
    %p = wf.pool max %x <axes = [0], size = [4], strides = [4]>
        : (tensor<8x3xf32>) -> tensor<2x3xf32>
    %y = wf.transpose %p [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
    ```
  }];
}

def CollapseLayoutPass : Pass<"wf-collapse-layout", "func::FuncOp"> {
  let summary = "Gives each kernel the fewest axes that describe it";
  let description = [{
    Drops unit axes that nothing acts on, merges neighbours that are treated
    alike, and wraps the smaller op in `wf.reshape`.

    | op | what merges |
    |---|---|
    | `transpose` | axes that stay neighbours; an identity goes |
    | `map`, `broadcast` | axes along which the same inputs broadcast |
    | `reduce` | axes that are kept, and axes that are reduced |
    | `pool`, `im2col` and their gradients | axes outside the window, and axes that it covers whole |
    | `unpool` and its gradient | axes outside `index_axes`, and axes that follow each other in it |
    | `gather`, `scatter` | axes before `axis`, axes after it, and those of the indices |
    | `matmul`, `conv`, `random` | nothing |
    | any other | axes that it leaves unchanged |

    Nothing merges across a `tap_axis`, or so as to change an index. Outside a
    fusion's body, every input of a map gets the result's rank.

    A `wf.fusion` collapses as a unit: axes merge if every op of its body allows
    it, and the reshapes go on its operands and results. The two sides of a
    reshape in the body collapse independently. An argument with `wf.strides` is
    reshaped inside. A fusion with a schedule or a `wf.band` stays as it is.

    ```mlir
    %y = wf.transpose %x [0, 2, 3, 1]
        : (tensor<1x3x4x5xf32>) -> tensor<1x4x5x3xf32>
    ```

    becomes

    ```mlir
    %0 = wf.reshape %x : (tensor<1x3x4x5xf32>) -> tensor<3x20xf32>
    %1 = wf.transpose %0 [1, 0] : (tensor<3x20xf32>) -> tensor<20x3xf32>
    %y = wf.reshape %1 : (tensor<20x3xf32>) -> tensor<1x4x5x3xf32>
    ```
  }];
}

def CommuteRowMovesPass : Pass<"wf-commute-row-moves", "func::FuncOp"> {
  let summary = "Moves permutations of rows past linear layers, to attention";
  let description = [{
    A *linear layer* is a matmul by one static matrix, with the maps and casts
    after it that treat all rows alike, such as a bias. It commutes with any
    reshapes, transposes and rolls that keep the last axis whole. A *roll* is a
    concat of the two parts of a tensor, swapped.

    | if | then |
    |---|---|
    | only batched matmuls read the layer, through views, casts and scalings | the moves before it go after it |
    | the layer reads a batched matmul, through reshapes, transposes and casts | the moves after it go before it |

    A matmul is *batched* if both its factors have a batch, as those of attention
    do. So the projections of windowed attention work in the order of the image,
    a residual sum joins the last one's epilogue, and the windows and their shifts
    join the moves that split the heads. A move stays if anything else reads it.

    ```mlir
    %t = wf.transpose %x [1, 0, 2] : (tensor<5x2x8xf16>) -> tensor<2x5x8xf16>
    %q = wf.matmul %t, %w : (tensor<2x5x8xf16>, tensor<8x4xf16>) -> tensor<2x5x4xf16>
    %s = wf.matmul %q, %k : (tensor<2x5x4xf16>, tensor<2x4x5xf16>) -> tensor<2x5x5xf16>
    ```

    becomes

    ```mlir
    %0 = wf.reshape %x : (tensor<5x2x8xf16>) -> tensor<10x8xf16>
    %1 = wf.matmul %0, %w : (tensor<10x8xf16>, tensor<8x4xf16>) -> tensor<10x4xf16>
    %2 = wf.reshape %1 : (tensor<10x4xf16>) -> tensor<5x2x4xf16>
    %q = wf.transpose %2 [1, 0, 2] : (tensor<5x2x4xf16>) -> tensor<2x5x4xf16>
    %s = wf.matmul %q, %k : (tensor<2x5x4xf16>, tensor<2x4x5xf16>) -> tensor<2x5x5xf16>
    ```
  }];
}

def ConvToDepthwisePass : Pass<"wf-conv-to-depthwise", "func::FuncOp"> {
  let summary = "Rewrites depthwise convolutions as weighted windows";
  let description = [{
    Takes the float convolutions and gradients whose groups have one input
    channel each. The image keeps its layout, and the filter is transposed to
    match. A channel multiplier becomes an axis after the channels.

    | op | becomes |
    |---|---|
    | `conv` | `wf.depthwise` |
    | `conv_input_grad` | the same, `transposed`, and a sum over the multiplier |
    | `conv_filter_grad` | `wf.depthwise_filter_grad`, and a sum over its parts |

    ```mlir
    %y = wf.conv %x, %w <axes = [1], size = [3]>
        {layout = "nwc", filter_layout = "wio", groups = 4}
        : (tensor<2x9x4xf32>, tensor<3x1x4xf32>) -> tensor<2x7x4xf32>
    ```

    becomes

    ```mlir
    %0 = wf.reshape %w : (tensor<3x1x4xf32>) -> tensor<1x3x4xf32>
    %y = wf.depthwise %x, %0 <axes = [1], size = [3]>
        : (tensor<2x9x4xf32>, tensor<1x3x4xf32>) -> tensor<2x7x4xf32>
    ```
  }];
}

def FlattenPatchesPass : Pass<"wf-flatten-patches", "func::FuncOp"> {
  let summary = "Makes channels of the taps of windows that tile an image";
  let description = [{
    Takes a convolution or gradient for tensor cores that has one group, under 32
    bytes of input channels, and each pixel in exactly one window. That is a patch
    embedding. The first rule that applies decides:

    | if | then |
    |---|---|
    | it is an input gradient, or 1-D with channels last | each row of a patch becomes one pixel |
    | channels are last, and a row of a patch is two or more whole 16 bytes | the same, and each row of patches becomes an image, which needs no stride |
    | channels are last and under 16 bytes, and no side of a patch is over 4 | it stays, as the kernel reads such patches in place |
    | otherwise | one transpose makes each patch a pixel of a pointwise convolution |

    Only the last moves data. The channels are judged before any transpose that
    gives the image, which that one then replaces. A symbolic side must be a known
    multiple of the patch's.

    ```mlir
    %y = wf.conv %x, %w <axes = [1, 2], size = [8, 8], strides = [8, 8]>
        {layout = "nhwc", filter_layout = "ohwi"}
        : (tensor<2x32x40x3xf16>, tensor<64x8x8x3xf16>) -> tensor<2x4x5x64xf16>
    ```

    becomes

    ```mlir
    %0 = wf.reshape %x : (tensor<2x32x40x3xf16>) -> tensor<8x8x5x24xf16>
    %1 = wf.reshape %w : (tensor<64x8x8x3xf16>) -> tensor<64x8x1x24xf16>
    %2 = wf.conv %0, %1 <axes = [1, 2], size = [8, 1]>
        {layout = "nhwc", filter_layout = "ohwi"}
        : (tensor<8x8x5x24xf16>, tensor<64x8x1x24xf16>) -> tensor<8x1x5x64xf16>
    %y = wf.reshape %2 : (tensor<8x1x5x64xf16>) -> tensor<2x4x5x64xf16>
    ```
  }];
}

def FoldUpsamplingPass : Pass<"wf-fold-upsampling", "func::FuncOp"> {
  let summary = "Makes a transposed convolution of an upsampling and a convolution";
  let description = [{
    After a nearest upsampling, several taps of a filter read the same pixel. This
    adds their weights, in `f32`, and rounds the sums to the filter's type. A 3×3
    filter after a doubling then takes 4 products in place of 9, and the large
    image is never stored.

    The scales must be 1, 2 or 4. The convolution must be the only reader, with one
    group, no stride or dilation, and a constant filter whose sums are finite. With
    under 128 channels on either side, the plain convolution is faster and stays.
  }];
}

def MergeConvolutionsPass : Pass<"wf-merge-convolutions", "func::FuncOp"> {
  let summary = "Makes one convolution of those that share their image";
  let description = [{
    Convolutions with the same image, the same window and the same maps after them
    become one. Their filters and the maps' constants are concatenated, and each
    result is a slice of the channels.

    The channels must be last, in one group and in whole 32 bytes. The filters must
    be constants. Only other convolutions may read the results, as those take a
    slice in place.
  }];
  let dependentDialects = ["WfDialect"];
}

def MergeProductsPass : Pass<"wf-merge-products", "func::FuncOp"> {
  let summary = "Makes one linear layer of those that share their input";
  let description = [{
    [Linear layers](#-wf-commute-row-moves) with the same input and the same maps,
    such as those for Q, K and V, become one. Their weights and biases are
    concatenated, and each result is a slice of the columns.

    A layer takes part only if its readers take such a slice in place: they are
    batched matmuls, behind views, casts and scalings, and its rows are whole 16
    bytes. Its parameters must be constants or arguments, or views and casts of
    those. Arguments are concatenated in each run, so the reads of the input that
    are saved must then be at least four times that traffic.

    ```mlir
    %q = wf.matmul %x, %wq : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
    %k = wf.matmul %x, %wk : (tensor<2x5x8xf16>, tensor<8x8xf16>) -> tensor<2x5x8xf16>
    ```

    becomes, with a reshape of `%x` and of each slice,

    ```mlir
    %w = wf.concat %wq, %wk {axis = 1}
        : (tensor<8x8xf16>, tensor<8x8xf16>) -> tensor<8x16xf16>
    %y = wf.matmul %rows, %w : (tensor<10x8xf16>, tensor<8x16xf16>) -> tensor<10x16xf16>
    %q = wf.slice %y {starts = array<i64: 0, 0>, steps = array<i64: 1, 1>}
        : (tensor<10x16xf16>) -> tensor<10x8xf16>
    %k = wf.slice %y {starts = array<i64: 0, 8>, steps = array<i64: 1, 1>}
        : (tensor<10x16xf16>) -> tensor<10x8xf16>
    ```
  }];
}

def SplitProductsPass : Pass<"wf-split-products", "func::FuncOp"> {
  let summary = "Makes a linear layer of each part of a gated unit";
  let description = [{
    A gated unit, such as GEGLU or SwiGLU, slices the columns of one
    [linear layer](#-wf-commute-row-moves) and combines the slices by maps. An
    epilogue cannot combine columns. So each slice becomes a layer of its own, and
    the maps can be the epilogue of the last.

    The slices must be all that reads the layer, and must not overlap. Each must be
    at least as wide as the input, which is now read once for each.

    ```mlir
    %y = wf.matmul %x, %w : (tensor<10x8xf16>, tensor<8x32xf16>) -> tensor<10x32xf16>
    %gate = wf.slice %y {starts = array<i64: 0, 16>, steps = array<i64: 1, 1>}
        : (tensor<10x32xf16>) -> tensor<10x16xf16>
    ```

    becomes, and likewise for the other slice,

    ```mlir
    %part = wf.slice %w {starts = array<i64: 0, 16>, steps = array<i64: 1, 1>}
        : (tensor<8x32xf16>) -> tensor<8x16xf16>
    %gate = wf.matmul %x, %part : (tensor<10x8xf16>, tensor<8x16xf16>) -> tensor<10x16xf16>
    ```
  }];
}

def RefineShapesPass : Pass<"wf-refine-shapes", "func::FuncOp"> {
  let summary = "Gives a normalisation the axes that a reshape before it merged";
  let description = [{
    Exporters write a group norm as a reshape to `[N, G, -1]`, and PyTorch writes an
    instance norm on `[1, N*C, H, W]`. Such a reshape would tie the image to one
    layout. This pass moves the normalisation, with the maps and reductions around it,
    to a shape that only splits the image's axes.

    ```mlir
    %f = wf.reshape %x : (tensor<2x8x5xf32>) -> tensor<2x4x10xf32>
    %m, %v = wf.moments %f {axes = array<i64: 2>}
        : (tensor<2x4x10xf32>) -> (tensor<2x4x1xf32>, tensor<2x4x1xf32>)
    ```

    becomes, with a reshape of each result,

    ```mlir
    %f = wf.reshape %x : (tensor<2x8x5xf32>) -> tensor<2x4x2x5xf32>
    %m, %v = wf.moments %f {axes = array<i64: 2, 3>}
        : (tensor<2x4x2x5xf32>) -> (tensor<2x4x1x1xf32>, tensor<2x4x1x1xf32>)
    ```
  }];
}

def UnflattenTransposesPass : Pass<"wf-unflatten-transposes", "func::FuncOp"> {
  let summary = "Moves transposes past the reshapes between images and tokens";
  let description = [{
    A model makes tokens of an image by flattening its pixels and transposing, and
    makes an image again by the reverse. A reshape keeps its layout, so there
    `wf-choose-layouts` could not cancel the transpose with a convolution's.

    This moves such a transpose to the image's side of the reshape, if that only
    merges or only splits axes. An *image* is a tensor that a convolution or a
    window gives or reads, with at most a few elementwise ops and concats between.
    The result of another transpose counts too, as the two then become one. On its
    way up, a transpose also passes maps that read no other tensor.

    ```mlir
    %f = wf.reshape %image : (tensor<2x8x4x5xf16>) -> tensor<2x8x20xf16>
    %y = wf.transpose %f [0, 2, 1] : (tensor<2x8x20xf16>) -> tensor<2x20x8xf16>
    ```

    becomes

    ```mlir
    %t = wf.transpose %image [0, 2, 3, 1]
        : (tensor<2x8x4x5xf16>) -> tensor<2x4x5x8xf16>
    %y = wf.reshape %t : (tensor<2x4x5x8xf16>) -> tensor<2x20x8xf16>
    ```
  }];
}

def PrepareContractionsPass : Pass<"wf-prepare-contractions", "func::FuncOp"> {
  let summary = "Gives contractions the form that tensor cores take";
  let description = [{
    A convolution or gradient of `f16`, `bf16` or `f32`, with up to three spatial
    axes and not depthwise, gets its channels last. The channels of its factors are
    padded with zeros to whole 16 bytes, unless an image has fewer than that. A
    pointwise one of 16 bits that has its channels first becomes a matmul instead.

    A matmul is marked `wf.tensor_cores` where that is faster than cuBLAS.
    [The page on convolutions](convolution.md) has the rules.
  }];
  let dependentDialects = ["arith::ArithDialect", "WfDialect"];
}

def ConvToIm2colPass : Pass<"wf-conv-to-im2col", "func::FuncOp"> {
  let summary = "Rewrites convolution as im2col and a matrix product";
  let description = [{
    With `N` images of `C` channels, `K` filters of `T` taps, `G` groups and `P`
    output positions, a convolution becomes one of two products:

    | layout | product |
    |---|---|
    | channels last, one group | columns `[N*P, T*C]` times the transposed filter `[K, T*C]` |
    | any other | filter `[G, K/G, C/G*T]` times columns `[N, G, C/G*T, P]`, without `G` if it is 1 |

    Transposes of the image, the filter and the result make the layouts fit. Only
    a reshape lies between the columns and the product. A window of one tap with
    no stride or padding needs no columns.

    A filter gradient multiplies the gradient by the same columns, over `N*P`.

    An input gradient is a convolution of the gradient that gives each stride phase
    as further channels, and a `wf.col2im` that interleaves them. Phases with fewer
    taps than others are a convolution of their own. In `f32` and `f64`, if `C` is
    at most `K` and the columns take at most 128 MiB, it is one product and a
    `wf.col2im`.

    ```mlir
    %y = wf.conv %x, %w <axes = [2], size = [3]>
        {layout = "ncw", filter_layout = "oiw"}
        : (tensor<2x4x9xf32>, tensor<8x4x3xf32>) -> tensor<2x8x7xf32>
    ```

    becomes

    ```mlir
    %0 = wf.im2col %x <axes = [2], size = [3]> {tap_axis = 2}
        : (tensor<2x4x9xf32>) -> tensor<2x4x3x7xf32>
    %1 = wf.reshape %0 : (tensor<2x4x3x7xf32>) -> tensor<2x12x7xf32>
    %2 = wf.reshape %w : (tensor<8x4x3xf32>) -> tensor<8x12xf32>
    %y = wf.matmul %2, %1
        : (tensor<8x12xf32>, tensor<2x12x7xf32>) -> tensor<2x8x7xf32>
    ```
  }];
  let options = [Option<"keepContractions", "keep-contractions", "bool", "false",
      "Leave those whose columns a tensor-core kernel will load by itself">];
}

def ExpandNormalizationsPass : Pass<"wf-expand-normalizations", "func::FuncOp"> {
  let summary = "Rewrites softmax and normalisation as reductions and maps";
  let description = [{
    This pass decides their numerics for every frontend. Both compute 16-bit floats
    in `f32` and round once.

    | op | becomes |
    |---|---|
    | `normalize` | `moments`, and a product with the reciprocal deviation |
    | `softmax` | the exponentials of the distances from the maximum, over their sum |
    | `softmax` with `log` | those distances, less `log1p` of the sum without one maximum, so that a result near 0 keeps its digits |
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

def FindChainsPass : Pass<"wf-find-chains", "func::FuncOp"> {
  let summary = "Makes one fusion of products that feed products, as in attention";
  let description = [{
    A chain starts with batched matmuls, whose results are its *scores*. Elementwise
    ops and one softmax over the last axis may follow. Further matmuls then take the
    scores as their left factors. [The page on attention](attention.md) has the rules.

    The fusion also takes in the views through which the factors are read and the
    results are written. Its scores are `f32`, even where the graph rounded them.
  }];
  let options = [Option<"findsLayers", "layers", "bool", "false",
      "Chain the two linear layers of an MLP instead, with the maps after them">];
  let dependentDialects = ["arith::ArithDialect"];
}

def ExpandOpsPass : Pass<"wf-expand-ops", "func::FuncOp"> {
  let summary = "Rewrites ops that take several steps as simpler ones";
  let description = [{
    | op | becomes |
    |---|---|
    | `pool lp` and its gradient | maps around summing pools |
    | `pool_grad max` with an input | a pool for the indices, and a gradient that takes them |
    | `unpool` | `invert_indices` and a gather |
    | `argmin` or `argmax` of over 64 elements | the extreme, and the least position that has it; over 32 KiB, one maximum of integers that hold both |
    | `scatter add` of 16-bit floats | the same in `f32` |
    | `pad_grad constant` | a slice |
    | `concat` of over 16 parts | a tree of concats |
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

def FusePass : Pass<"wf-fuse", "func::FuncOp"> {
  let summary = "Groups ops into the `wf.fusion` of each kernel";
  let description = [{
    A fusion grows backwards from an op whose result must be in memory. It takes
    in a producer unless computing that again would cost more than the traffic
    saved. A producer that others use too is copied if it is cheap, and otherwise
    becomes a further result where it can. A matmul takes only the im2col before
    it. Fusions of equal shape that read the same tensors are then joined. So are
    elementwise ones of at most 4096 elements, with each other and with a reduction
    that feeds them.

    What moves no data stays outside: constants, reshapes, slices that cuBLAS reads
    in place, and concats whose producers write in place, nested ones too. Each
    result of the function ends up with a kernel that writes it.

    Windows and reductions are fused hopefully: `wf-choose-schedules` splits a
    fusion again if two kernels are faster.
  }];
  let options = [
    Option<"enable", "enable", "bool", "true",
           "If false, each op gets a fusion to itself">
  ];
  let dependentDialects = ["WfDialect"];
}

def FoldQuantizationPass : Pass<"wf-fold-quantization", "func::FuncOp"> {
  let summary = "Has products of dequantized tensors multiply the bytes";
  let description = [{
    A convolution or a matmul of two `wf.dequantize` ops becomes one that `widens`,
    and a `wf.dequantize` of its sums. Zero points become corrections of those sums,
    and a convolution is padded with its zero point. Weights behind a `wf.quantize`
    are rounded here. The graph's attribute `wf.quantized` says why any product
    stays as it is. [Quantised models](quantization.md) has the rules.

    Max pools and concats between such ops work on the bytes too.

    ```mlir
    %a = wf.dequantize %x, %s, %zero : (tensor<4x8xi8>, tensor<f32>, tensor<i8>) -> tensor<4x8xf32>
    %b = wf.dequantize %w, %t, %zero : (tensor<8x6xi8>, tensor<6xf32>, tensor<i8>) -> tensor<8x6xf32>
    %y = wf.matmul %a, %b : (tensor<4x8xf32>, tensor<8x6xf32>) -> tensor<4x6xf32>
    ```

    becomes

    ```mlir
    %sums = wf.matmul %x, %w {widens} : (tensor<4x8xi8>, tensor<8x6xi8>) -> tensor<4x6xi32>
    %y = wf.dequantize %sums, %s_times_t, %none
        : (tensor<4x6xi32>, tensor<1x6xf32>, tensor<i32>) -> tensor<4x6xf32>
    ```
  }];
  let dependentDialects = ["arith::ArithDialect"];
}

def ExpandQuantizationPass : Pass<"wf-expand-quantization", "func::FuncOp"> {
  let summary = "Rewrites quantizing and dequantizing as maps";
  let description = [{
    Each `wf.quantize` and `wf.dequantize` becomes a `wf.map` of its three operands. It
    then fuses with its neighbours, so that only the bytes pass through memory.

    A sum of dequantized integers and constants may be quantized to bytes, perhaps
    after a ReLU. If all the scales are constants, the last one then folds into the
    others. A result that is within a rounding of a tie may move by one step.
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

def ExpandRandomPass : Pass<"wf-expand-random", "func::FuncOp"> {
  let summary = "Rewrites random fills as maps";
  let description = [{
    Each `wf.random` becomes a `wf.map` of its seed, its offset and the row-major
    position of each element, and so fuses like any other map.

    ```mlir
    %y = wf.random uniform %seed, %offset : tensor<4x6xf32>
    ```

    becomes

    ```mlir
    %0 = wf.iota {axis = 0} : tensor<24xi64>
    %1 = wf.reshape %0 : (tensor<24xi64>) -> tensor<4x6xi64>
    %y = wf.map %seed, %offset, %1
        : (tensor<i64>, tensor<i64>, tensor<4x6xi64>) -> tensor<4x6xf32> { ... }
    ```
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

def ExpandScansPass : Pass<"wf-expand-scans", "func::FuncOp"> {
  let summary = "Rewrites scans and sorts as rounds of plain ops";
  let description = [{
    A `wf.scan` of a short axis is one masked reduction for each result. A long axis
    is cut into blocks of 16, and each starts from the scan of the blocks' totals.

    A `wf.argsort` packs each element's rank and position into one integer. It sorts
    blocks of 64 by counting, and then merges them in pairs, by bisection. Each
    round keeps only as many as the result needs. 64-bit elements are sorted twice,
    by each half.

    ```mlir
    %y = wf.scan sum %x {axis = 0} : (tensor<6xf32>) -> tensor<6xf32>
    ```

    becomes

    ```mlir
    %0 = wf.map %column, %rows, %columns
        : (tensor<6x1xf32>, tensor<6x1xi32>, tensor<1x6xi32>) -> tensor<6x6xf32> { ... }
    %1 = wf.reduce sum %0 [0] : (tensor<6x6xf32>) -> tensor<1x6xf32>
    ```
  }];
  let dependentDialects = ["arith::ArithDialect"];
}

def FoldConstantsPass : Pass<"wf-fold-constants", "func::FuncOp"> {
  let summary = "Computes ops on constants at compile time";
  let description = [{
    Replaces an op whose operands are all constant by its result. Transposes,
    slices, concats, reshapes and casts from floats or bytes to floats fold at any
    size. Other ops go through the reference interpreter, and stay if that would read
    more than `max-steps` elements, or take more taps, products or scalar ops.
    Nothing folds to more than twice its operands' elements, counting a splat as
    one, unless it has at most 4096. A broadcast, an iota and a pad of a splat
    never fold. A pad with zeros at the ends folds at any size, and may grow
    eightfold, as a filter of one channel does for tensor cores.

    Batch norm folds into the weights of a convolution or a matmul. That is any
    chain of maps, casts, reshapes and transposes that scales and shifts each
    output channel by constants. One addition is left, and results round
    differently. Weights of 16 bits are not rounded again: there the chain
    becomes one multiply-add in `f32`. It stays if the weights are shared or a
    splat, or if a number would not be finite, and it ends at a cast that cannot
    hold the product.

    A `wf.check` that is a constant and holds is dropped.

    A constant of more than 4096 bytes becomes a resource unless it is a splat,
    and equal contents share one. A resource that loses its last use is freed, so
    no copy of the function may still need it; one that came with the function is
    kept if the module has other ops.

    ```mlir
    %w = wf.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
    %t = wf.transpose %w [1, 0] : (tensor<2x2xi32>) -> tensor<2x2xi32>
    ```

    becomes

    ```mlir
    %t = wf.constant dense<[[1, 3], [2, 4]]> : tensor<2x2xi32>
    ```
  }];
  let options = [
    Option<"maxSteps", "max-steps", "int64_t", "1 << 18",
           "The most work to spend on one op">,
    Option<"foldsScales", "fold-scales", "bool", "true",
           "Whether batch norm folds into weights">
  ];
}

def NarrowPrecisionPass : Pass<"wf-narrow-precision", "func::FuncOp"> {
  let summary = "Moves the `f32` products of a graph to 16 bits, where that is safe";
  let description = [{
    Convolutions and matmuls take 16-bit operands, and the tensors between them
    are stored in 16 bits. Maps and reductions still compute in `f32`, and a chain
    of maps rounds only at its end. The signature stays as it is.

    Two analyses decide what must stay in `f32`. They see constants by value, so
    run `wf-fold-constants` first.

    - **Magnitudes flow forwards.** Inputs and products are taken to be about 1,
      and each op says how its result grows from its operands. A tensor stays wide
      if its size is then outside 2^-14 to 2^12, or if it grows faster than its
      inputs. That covers masks, very large or small weights, squares and
      exponentials. It ends where an op bounds or normalises the tensor.
    - **Sensitivity flows backwards.** The operand of a periodic or stepped
      function, such as an angle or a sampling position, needs its low digits. So
      does the product that computes it. The operand of a logarithm, a power, an
      exponential, a division or a test for equality is not rounded after the last
      product or reduction before it.

    Magnitudes are estimates, so for `f16` the function gains `wf.check_overflow`.
    A product that stays wide also keeps the sums that it joins wide, up to the
    next product or normalisation.
  }];
  let options = [
    Option<"useBF16", "bf16", "bool", "false", "Narrow to bf16, and not to f16">,
    ListOption<"kept", "keep", "std::string",
               "The names of ops that stay in f32; a final * matches any ending">
  ];
  let dependentDialects = ["arith::ArithDialect"];
}

#endif // WARPFOLD_TRANSFORMS_PASSES_TD
