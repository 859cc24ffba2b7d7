//===- WfHostOps.td - Ops beside the launches of the gpu stage ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_WFHOSTOPS_TD
#define WARPFOLD_DIALECT_WFHOSTOPS_TD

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

#endif // WARPFOLD_DIALECT_WFHOSTOPS_TD
