//===- WfLoweringOps.td - Ops that only passes create ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_WFLOWERINGOPS_TD
#define WARPFOLD_DIALECT_WFLOWERINGOPS_TD

//===----------------------------------------------------------------------===//
// Schedules
//===----------------------------------------------------------------------===//

def Wf_LoopAttr : Wf_Attr<"Loop", "loop"> {
  let summary = "Internal: a schedule with no shared memory";
  let description = [{
    Each thread computes one `tile` of the results in registers. Without a tile
    it computes one aligned vector of the flattened results.

    With `step`, the thread runs a loop. For a `wf.depthwise`, each turn finishes
    that part of the tile, which is cut along one axis of the window. For a
    `wf.depthwise_filter_grad`, each turn takes in a patch of the gradient with
    those extents.

    `resident` is how many blocks must fit a multiprocessor, which limits the
    registers of a thread.
  }];
  let parameters = (ins "int64_t":$threads, OptionalParameter<Integers>:$tile,
                        OptionalParameter<Integers>:$step,
                        DefaultValuedParameter<"int64_t", "0">:$resident);
}

def Wf_StagedAttr : Wf_Attr<"Staged", "staged"> {
  let summary = "Internal: a schedule that works through shared memory";
  let description = [{
    Each block computes one `box` of the results, by tiles or vectors as in
    `#wf.loop`.

    - `inputs` first copies what the box needs of the operands to shared memory.
    - `passes` has a tile for each band, in order. A band whose tile is not empty
      is computed into shared memory by those tiles.
    - `outputs` gathers the results in shared memory, to store whole vectors.
    - `shift` moves each row of the box back to a multiple of that many bytes.
    - `group` gives the shape in which consecutive blocks lie, counted in boxes.
    - `resident` is as in `#wf.loop`.
  }];
  let parameters = (ins "int64_t":$threads, Integers:$box,
                        OptionalParameter<Integers>:$tile, Wf_Flag<>:$inputs,
                        OptionalParameter<"ArrayAttr">:$passes,
                        Wf_Flag<>:$outputs,
                        DefaultValuedParameter<"int64_t", "0">:$shift,
                        OptionalParameter<Integers>:$group,
                        DefaultValuedParameter<"int64_t", "0">:$resident);
}

def Wf_BlasAttr : Wf_Attr<"Blas", "blas"> {
  let summary = "Internal: a schedule that ends in cuBLAS";
  let description = [{
    If the fusion computes an operand of its matmul, only as much of it exists at
    a time as one `chunk` of the result needs. With `depth`, the contracted axis is
    cut too, into parts of that length whose products are added in order.
  }];
  let parameters = (ins OptionalParameter<Integers>:$chunk,
                        DefaultValuedParameter<"int64_t", "0">:$depth);
}

def Wf_ContractionAttr : Wf_Attr<"Contraction", "contraction"> {
  let summary = "Internal: a schedule that convolves on tensor cores";
  let description = [{
    The convolution is a product of its columns, which exist only in shared
    memory. At most `blocks` blocks take tiles of the product in turn.

    - `tile` has the rows and columns of a tile, and the depth of each step of its
      sum. `warps` says how many warps share its rows, and how many its columns.
    - `channels` of each tap are loaded together, `stages` steps ahead.
    - `patch` takes the pixels as a box, whose halo is loaded once for all taps.
    - `groups` of the convolution share a tile.
    - `splits` cuts the sum into parts, which a second kernel adds in order.
    - `resident` keeps the filter in shared memory.
    - `finishers` is how many warps take the sums from shared memory to the
      epilogue. Without them it runs on the accumulators.
    - `specialized` has different warps load, multiply and finish, as `sm_90a`
      allows. They load by TMA unless there is `gather`, and may use `wgmma`.
    - `smaller` is the schedule of runs with fewer than `least_pixels` pixels.
  }];
  let parameters = (ins Integers:$tile, Integers:$warps, "int64_t":$channels,
                        "int64_t":$stages, "int64_t":$blocks,
                        OptionalParameter<Integers>:$patch,
                        DefaultValuedParameter<"int64_t", "1">:$groups,
                        DefaultValuedParameter<"int64_t", "1">:$splits,
                        Wf_Flag<>:$resident,
                        DefaultValuedParameter<"int64_t", "0">:$finishers,
                        Wf_Flag<>:$specialized, Wf_Flag<>:$gather,
                        Wf_Flag<>:$wgmma,
                        DefaultValuedParameter<"int64_t", "0">:$least_pixels,
                        OptionalParameter<"Attribute">:$smaller);
}

def Wf_ScatterAttr : Wf_Attr<"Scatter", "scatter"> {
  let summary = "Internal: the schedule of ops that store at computed places";
  let parameters = (ins "int64_t":$threads);
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

def Wf_FusionOp : Wf_TensorOp<"fusion", [IsolatedFromAbove, SingleBlock]> {
  let summary = "Internal: ops that run as one kernel";
  let description = [{
    The results have one shape. `schedule` says how threads share the work, and
    `notes` why the ops that give the inputs were left out.
  }];
  let arguments = (ins Variadic<Wf_Tensor>:$inputs,
                       OptionalAttr<AnyAttrOf<[Wf_LoopAttr, Wf_StagedAttr,
                           Wf_BlasAttr, Wf_ContractionAttr,
                           Wf_ScatterAttr]>>:$schedule,
                       OptionalAttr<StrArrayAttr>:$notes);
  let results = (outs Variadic<Wf_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs " # types # " $region";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    OperandRange getYielded() { return getBody()->back().getOperands(); }
  }];
}

def Wf_BandKind : Wf_Enum<"BandKind", "How a band combines its taps", [
  I32EnumAttrCase<"Max", 0, "max">,
  I32EnumAttrCase<"Sum", 1, "sum">,
  I32EnumAttrCase<"Mean", 2, "mean">,
  I32EnumAttrCase<"PaddedMean", 3, "padded_mean">,
  I32EnumAttrCase<"Min", 4, "min">,
  I32EnumAttrCase<"Product", 5, "product">,
  I32EnumAttrCase<"Moments", 6, "moments">]>;

def Wf_BandOp : Wf_TensorOp<"band"> {
  let summary = "Internal: pools or resamples along one axis";
  let description = [{
    `taps` is a window or a sampling of one axis, and so a banded matrix, which
    `transposed` transposes. Two kinds have *companions*: further tensors that
    one band hands to the next, beside its result.

    - A `max` or `min` with `index_strides` gives an index: the chosen element of
      the input's companion, if any, plus the coordinates of the extreme times
      those strides. With `tap_indices`, the number of its tap stands for the
      coordinate along the band. The last NaN is chosen, unless there is
      `first_nan`.
    - `moments` gives a mean, with a variance as its companion. A second companion
      counts the elements behind each mean, where those counts differ.

    With `lanes`, each output becomes that many partial ones, among which its
    taps are dealt in turn, so that many threads can share a long window.

    With `ordered`, floats are combined strictly from the first tap to the last.
    An output then has the same bits wherever it is computed.
  }];
  let arguments = (ins Wf_Tensor:$input, Variadic<Wf_Tensor>:$input_companions,
                       Wf_BandKind:$kind,
                       AnyAttrOf<[Wf_WindowAttr, Wf_SamplingAttr]>:$taps,
                       UnitAttr:$transposed,
                       OptionalAttr<DenseI64ArrayAttr>:$index_strides,
                       UnitAttr:$tap_indices, UnitAttr:$first_nan,
                       DefaultValuedAttr<I64Attr, "1">:$lanes,
                       UnitAttr:$ordered);
  let results = (outs Wf_Tensor:$result, Variadic<Wf_Tensor>:$companions);
  let assemblyFormat = "$kind $input (`,` $input_companions^)? " # types;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getAxis();
    bool findsExtreme() {
      return getKind() == BandKind::Max || getKind() == BandKind::Min;
    }

    /// These give the companion of an extreme, or null.
    Value getIndices();
    Value getInputIndices();
  }];
}

def Wf_DepthwiseOp : Wf_TensorOp<"depthwise",
    [AllElementTypesMatch<["input", "filter", "result"]>]> {
  let summary = "Internal: the weighted sum of each window";
  let description = [{
    The filter has the axes of the input. It holds the taps along those of the
    window, and is broadcast along any other where its extent is 1.

    With `transposed`, the input lies on the pooled side of the window, as the
    gradient of `wf.conv_input_grad` does, and the result's extents are free.
  }];
  let arguments = (ins Wf_FloatTensor:$input, Wf_FloatTensor:$filter,
                       Wf_WindowAttr:$window, UnitAttr:$transposed);
  let results = (outs Wf_FloatTensor:$result);
  let assemblyFormat = "$input `,` $filter $window " # types;
  let hasVerifier = 1;
}

def Wf_DepthwiseFilterGradOp : Wf_TensorOp<"depthwise_filter_grad"> {
  let summary = "Internal: partial sums of the filter gradient of `wf.depthwise`";
  let description = [{
    The result has the shape of the filter with one more axis at `part_axis`, and
    is `f32` or wider. Its sum along that axis is the gradient. The schedule
    decides which part takes which products.
  }];
  let arguments = (ins Wf_FloatTensor:$input, Wf_FloatTensor:$gradient,
                       Wf_WindowAttr:$window, I64Attr:$part_axis);
  let results = (outs Wf_FloatTensor:$result);
  let assemblyFormat = "$input `,` $gradient $window " # types;
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Says whether the products are summed along this axis of the gradient.
    bool sumsAlong(int64_t axis);
  }];
}

def Wf_InvertIndicesOp : Wf_TensorOp<"invert_indices"> {
  let summary = "Internal: finds the element that `wf.unpool` puts at each place";
  let description = [{
    Gives the highest position whose index names this place, or -1.
  }];
  let arguments = (ins Wf_TensorOf<[Wf_Signed]>:$indices,
                       DenseI64ArrayAttr:$index_axes);
  let results = (outs Wf_TensorOf<[I32, I64]>:$result);
  let assemblyFormat = "$indices " # types;
  let hasVerifier = 1;
}

def Wf_GemmOp : Wf_Op<"gemm"> {
  let summary = "Internal: a batched matrix product in cuBLAS";
  let description = [{
    Sets `c` to `alpha * a * b + beta * c`, where `a` is `m` by `k` and `b` is
    `k` by `n`, each after its optional transposition. `c` is not read if `beta`
    is zero. Matrices are row-major in flat buffers. The brackets hold the
    offset of the first matrix, the distance between stored rows and the
    distance between matrices, in elements. Nothing happens if `batch`, `m` or
    `n` is zero.
  }];
  let arguments = (ins
    Arg<MemRefRankOf<[Wf_Float], [1]>, "", [MemRead]>:$a,
    Index:$a_offset, Index:$a_row_stride, Index:$a_batch_stride,
    Arg<MemRefRankOf<[Wf_Float], [1]>, "", [MemRead]>:$b,
    Index:$b_offset, Index:$b_row_stride, Index:$b_batch_stride,
    Arg<MemRefRankOf<[Wf_Float], [1]>, "", [MemRead, MemWrite]>:$c,
    Index:$c_offset, Index:$c_row_stride, Index:$c_batch_stride,
    Index:$batch, Index:$m, Index:$n, Index:$k,
    UnitAttr:$transpose_a, UnitAttr:$transpose_b,
    DefaultValuedAttr<F64Attr, "1.0">:$alpha,
    DefaultValuedAttr<F64Attr, "0.0">:$beta, UnitAttr:$allow_tf32);
  let assemblyFormat = [{
    $a `[` $a_offset `,` $a_row_stride `,` $a_batch_stride `]` `,`
    $b `[` $b_offset `,` $b_row_stride `,` $b_batch_stride `]` `,`
    $c `[` $c_offset `,` $c_row_stride `,` $c_batch_stride `]`
    `sizes` `(` $batch `,` $m `,` $n `,` $k `)` attr-dict
    `:` type($a) `,` type($b) `,` type($c)
  }];
}

def Wf_TensorMapOp : Wf_Op<"tensor_map", [Pure, AttrSizedOperandSegments]> {
  let summary = "Internal: describes a tensor to Hopper's copy engine";
  let description = [{
    The result is a kernel's `!llvm.ptr` argument, which the runtime encodes. All
    lists start at the innermost axis, as CUDA's do. `offset` and `strides` are in
    elements, and the innermost stride, which is 1, is left out. Copies swizzle
    each row of `box` of 32, 64 or 128 bytes, and round `f32` to TF32.

    With `lower` and `upper`, the corners of CUDA's im2col mode, `box` has the
    channels and the pixels of a copy, and `steps` the strides of the window.
  }];
  let arguments = (ins MemRefRankOf<[F16, BF16, F32], [1]>:$buffer,
                       Index:$offset, Variadic<Index>:$extents,
                       Variadic<Index>:$strides, DenseI64ArrayAttr:$box,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$steps,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$lower,
                       DefaultValuedOptionalAttr<DenseI64ArrayAttr, "{}">:$upper);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $buffer `[` $offset `]` `extents` `(` $extents `)` `strides` `(` $strides `)`
    attr-dict `:` type($buffer) `->` type($result)
  }];
}

#endif // WARPFOLD_DIALECT_WFLOWERINGOPS_TD
