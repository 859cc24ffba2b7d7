//===- Passes.td - From tensors to GPU kernels ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_CODEGEN_PASSES_TD
#define WARPFOLD_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

def ChainConvolutionsPass : Pass<"wf-chain-convolutions", "func::FuncOp"> {
  let summary = "Joins the fusions of convolutions that feed each other";
  let description = [{
    A depthwise convolution joins the pointwise one before it, after it, or both.
    Two pointwise ones may join too, with a third that gives their residual and any
    convolution that gives their image. The tensors between them then stay on chip.

    The cost model chooses among these. A fusion that stays apart gets a note with
    the reason. [The page on chains of convolutions](patches.md) has the rules.
  }];
  let options = [
    Option<"always", "always", "bool", "false",
           "Make the longest chains that can be, whatever time is expected">];
  let dependentDialects = ["WfDialect"];
}

def ExtendProductsPass : Pass<"wf-extend-products", "func::FuncOp"> {
  let summary = "Gives tensor-core kernels the passes before and after them";
  let description = [{
    The fusion of a convolution or a matmul takes in any of these, if the cost
    model expects that to be faster. Otherwise the fusion gets a note with the reason.
    That of a depthwise convolution takes in only a reduction.

    | what | comes from |
    |---|---|
    | a *reduction* of its result over the pixels: moments, a mean, or sums of its maps | a fusion that reads the result. If that also reduces groups of channels, a small fusion joins their moments. |
    | a pool, a layer norm, or maps of a result that is also stored | a fusion that does nothing else |
    | a *prologue* of maps on its image | the fusion that gives the image, if nothing else reads that |

    A [chain](attention.md#heads) may take a layer norm or a projection as its head.

    A norm between two convolutions then costs no pass over its tensor.
    [The page on convolutions](convolution.md#prologues) has the rules.
  }];
  let options = [
    Option<"always", "always", "bool", "false",
           "Extend every product that can be, whatever time is expected">];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect",
                           "WfDialect"];
}

def DecomposePass : Pass<"wf-decompose", "func::FuncOp"> {
  let summary = "Lowers pooling, resampling and reductions to bands";
  let description = [{
    Each windowed axis becomes one `wf.band`, between casts if 16-bit floats are
    summed. A linear op's gradient is the same bands, transposed. Axes that shrink
    go first, and a long window is split into partial results.

    The gradient of a maximum stays a `wf.pool_grad`. Ops that `wf-expand-ops`
    rewrites are left alone.
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect",
                           "WfDialect"];
}

def ChooseSchedulesPass : Pass<"wf-choose-schedules", "func::FuncOp"> {
  let summary = "Gives each fusion the schedule with the least estimated time";
  let description = [{
    Lists the schedules that fit a fusion, and ranks them by the cost model of
    the module's device. A fusion of several bands is split in two where that is
    faster. A fusion that has a schedule keeps it.
  }];
  let options = [
    Option<"candidate", "candidate", "unsigned", "0",
           "Take this place in the ranking, which wraps around">,
    Option<"explain", "explain", "bool", "false",
           "Report each candidate, with the work and time expected of it">];
  let dependentDialects = ["WfDialect"];
}

def JoinRowSummariesPass : Pass<"wf-join-row-summaries", "func::FuncOp"> {
  let summary = "Has a layer norm's kernel give its moments too";
  let description = [{
    A training step saves the moments of a layer norm, which are then a fusion of their
    own. This joins that to the fusion that normalises the same rows. The results of a
    fusion have one shape, so each moment is broadcast along its row, and a `wf.slice`
    takes the first column. Only that column is stored.
  }];
}

def CheckOverflowPass : Pass<"wf-check-overflow", "func::FuncOp"> {
  let summary = "Makes an overflow of `f16` an error at run time";
  let description = [{
    Acts on a scheduled function with the attribute `wf.check_overflow`, and
    removes that. A product or a cast overflows if its `f16` result is infinite.
    NaN is no overflow, and neither is an infinity that a cast was given in `f32`.

    Each such op gives its fusion one more result, a `wf.check` that names it. The
    test then takes no traffic. The schedule stays, unless a chain can no longer
    follow it. A tensor that only a window, a slice, a reduction or cuBLAS sees is
    tested by a kernel of its own, which `wf-choose-schedules` schedules.
  }];
  let dependentDialects = ["arith::ArithDialect", "math::MathDialect"];
}

def ConvertToGPUPass : Pass<"wf-to-gpu", "ModuleOp"> {
  let summary = "Emits the kernels of scheduled fusions, and their launches";
  let description = [{
    The function comes to take a flat buffer for each argument and result, and
    then the value of each symbol. Each other tensor is a view of a `memref.alloc`
    of its own. Each kernel is named for what it computes.
  }];
  let dependentDialects = ["arith::ArithDialect", "gpu::GPUDialect",
                           "math::MathDialect",
                           "memref::MemRefDialect", "nvgpu::NVGPUDialect",
                           "NVVM::NVVMDialect", "scf::SCFDialect",
                           "tile::TileDialect",
                           "vector::VectorDialect",
                           "WfDialect"];
}

def OverlapStepsPass : Pass<"wf-overlap-steps", "func::FuncOp"> {
  let summary = "Lets steps that nothing is waiting for run beside the others";
  let description = [{
    A step is a launch or a cuBLAS call. One that is not on the longest path through
    the graph, such as a weight's gradient or its cast, may run *aside*, on a second
    stream. It starts after every step before it, and its attribute `wf.overlaps`
    says how many later steps need not wait for it. That number ends at the first
    step that touches what it writes or writes what it reads, or earlier if keeping
    its temporaries would enlarge the workspace by more than a sixteenth.

    Steps that only make results from inputs move to the start.
  }];
}

def PlanMemoryPass : Pass<"wf-plan-memory", "func::FuncOp"> {
  let summary = "Packs the temporaries of the gpu stage into one workspace";
  let description = [{
    A temporary lives from its first step to the last one that may run beside a step
    that uses it, and its place is then reused. The largest is placed first, each in the lowest gap that
    those alive with it leave. With symbolic shapes the order is found for the
    largest, and the offsets are expressions over the symbols.
  }];
  let dependentDialects = ["arith::ArithDialect", "memref::MemRefDialect"];
}

#endif // WARPFOLD_CODEGEN_PASSES_TD
