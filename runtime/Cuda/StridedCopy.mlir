//===- StridedCopy.mlir - The kernel that stages tensors ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// `CopyPlan::Axis`: an extent, then the destination's and the source's strides
// in bytes. The innermost axis comes first.
!axes = !llvm.array<8 x array<3 x i64>>

// Copies `num_words` words of 1, 2, 4 or 8 bytes, over the first `rank` axes.
// It is not a gpu.func, whose lowering drops `llvm.byval`.
llvm.func @strided_copy(%to: !llvm.ptr<1>, %from: !llvm.ptr<1>,
                        %num_words: i64, %word_bytes: i64, %rank: i64,
                        %axes: !llvm.ptr {llvm.byval = !axes, llvm.align = 8})
    attributes {nvvm.kernel} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %thread = nvvm.read.ptx.sreg.tid.x : i32
  %block = nvvm.read.ptx.sreg.ctaid.x : i32
  %block_threads = nvvm.read.ptx.sreg.ntid.x : i32
  %blocks = nvvm.read.ptx.sreg.nctaid.x : i32
  %block_start = arith.muli %block, %block_threads : i32
  %first32 = arith.addi %block_start, %thread : i32
  %threads32 = arith.muli %blocks, %block_threads : i32
  %first = arith.extui %first32 : i32 to i64
  %threads = arith.extui %threads32 : i32 to i64
  %width = arith.index_cast %word_bytes : i64 to index

  scf.for %word = %first to %num_words step %threads : i64 {
    %_, %to_offset, %from_offset = scf.for %axis = %c0 to %rank step %c1
        iter_args(%rest = %word, %to_sum = %c0, %from_sum = %c0)
        -> (i64, i64, i64) : i64 {
      %entry = llvm.getelementptr %axes[0, %axis]
          : (!llvm.ptr, i64) -> !llvm.ptr, !axes
      %fields = llvm.load %entry {alignment = 8}
          : !llvm.ptr -> !llvm.array<3 x i64>
      %extent = llvm.extractvalue %fields[0] : !llvm.array<3 x i64>
      %to_stride = llvm.extractvalue %fields[1] : !llvm.array<3 x i64>
      %from_stride = llvm.extractvalue %fields[2] : !llvm.array<3 x i64>

      %outer = arith.divui %rest, %extent : i64
      %position = arith.remui %rest, %extent : i64
      %to_step = arith.muli %position, %to_stride : i64
      %from_step = arith.muli %position, %from_stride : i64
      %to_next = arith.addi %to_sum, %to_step : i64
      %from_next = arith.addi %from_sum, %from_step : i64
      scf.yield %outer, %to_next, %from_next : i64, i64, i64
    }

    %target = llvm.getelementptr %to[%to_offset]
        : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i8
    %source = llvm.getelementptr %from[%from_offset]
        : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i8
    scf.index_switch %width
    case 1 {
      %value = llvm.load %source : !llvm.ptr<1> -> i8
      llvm.store %value, %target : i8, !llvm.ptr<1>
      scf.yield
    }
    case 2 {
      %value = llvm.load %source : !llvm.ptr<1> -> i16
      llvm.store %value, %target : i16, !llvm.ptr<1>
      scf.yield
    }
    case 4 {
      %value = llvm.load %source : !llvm.ptr<1> -> i32
      llvm.store %value, %target : i32, !llvm.ptr<1>
      scf.yield
    }
    default {
      %value = llvm.load %source {alignment = 8} : !llvm.ptr<1> -> i64
      llvm.store %value, %target {alignment = 8} : i64, !llvm.ptr<1>
    }
  }
  llvm.return
}
