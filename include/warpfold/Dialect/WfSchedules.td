//===- WfSchedules.td - Devices and schedules -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_DIALECT_WFSCHEDULES_TD
#define WARPFOLD_DIALECT_WFSCHEDULES_TD

def Wf_DeviceAttr : Wf_Attr<"Device", "device"> {
  let summary = "Internal: the GPU that a module is planned for";
  let description = [{
    Names a target. As a module's `wf.device`, it gives every pass that target's
    multiprocessors, memories, instructions and cost model. A module without one
    is planned for `host`.
  }];
  let parameters = (ins StringRefParameter<>:$name);
  let assemblyFormat = "`<` $name `>`";
  let genVerifyDecl = 1;
}

def Wf_IsSchedule : NativeAttrTrait<"IsSchedule"> {
  let cppNamespace = "::mlir::wf";
}

class Wf_Schedule<string name, string keyword>
    : Wf_Attr<name, keyword, [Wf_IsSchedule]>;

def Wf_AnySchedule : Attr<CPred<"$_self.hasTrait<::mlir::wf::IsSchedule>()">,
                          "a schedule"> {
  let storageType = "::mlir::Attribute";
  let returnType = "::mlir::Attribute";
  let convertFromStorage = "$_self";
}

def Wf_LoopAttr : Wf_Schedule<"Loop", "loop"> {
  let summary = "Internal: a schedule with no shared memory";
  let description = [{
    Each thread computes one `tile` of the results in registers. Without a tile
    it computes one aligned vector of the flattened results.
  }];
  let parameters = (ins "int64_t":$threads, OptionalParameter<Integers>:$tile);
}

def Wf_DepthwiseAttr : Wf_Schedule<"Depthwise", "depthwise"> {
  let summary = "Internal: a schedule that keeps a depthwise op's sums in registers";
  let description = [{
    Each thread computes one `tile` of the results, as in `#wf.loop`.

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

def Wf_StagedAttr : Wf_Schedule<"Staged", "staged"> {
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
    - `resident` is as in `#wf.depthwise`.
    - `scatters` computes the gradient of a wide max pool in shared memory, by
      adding each window's gradient where its index says.
  }];
  let parameters = (ins "int64_t":$threads, Integers:$box,
                        OptionalParameter<Integers>:$tile, Wf_Flag<>:$inputs,
                        OptionalParameter<"ArrayAttr">:$passes,
                        Wf_Flag<>:$outputs,
                        DefaultValuedParameter<"int64_t", "0">:$shift,
                        OptionalParameter<Integers>:$group,
                        DefaultValuedParameter<"int64_t", "0">:$resident,
                        Wf_Flag<>:$scatters);
}

def Wf_PatchAttr : Wf_Schedule<"Patch", "patch"> {
  let summary = "Internal: a schedule for a chain of convolutions";
  let description = [{
    Each block takes one `patch` of the pixels through the whole chain, a `chunk`
    of the hidden channels at a time. Each thread has one `tile` of a chunk, whose
    last extent is its channels.

    If no product sums the hidden channels, `splits` blocks may share a patch's.
    `resident` is as in `#wf.depthwise`.
  }];
  let parameters = (ins Integers:$patch, "int64_t":$chunk, Integers:$tile,
                        DefaultValuedParameter<"int64_t", "1">:$splits,
                        DefaultValuedParameter<"int64_t", "1">:$resident);
}

def Wf_BlasAttr : Wf_Schedule<"Blas", "blas"> {
  let summary = "Internal: a schedule that ends in cuBLAS";
  let description = [{
    If the fusion computes an operand of its matmul, only as much of it exists at
    a time as one `chunk` of the result needs. With `depth`, the contracted axis is
    cut too, into parts of that length whose products are added in order.
  }];
  let parameters = (ins OptionalParameter<Integers>:$chunk,
                        DefaultValuedParameter<"int64_t", "0">:$depth);
}

def Wf_ContractionAttr : Wf_Schedule<"Contraction", "contraction"> {
  let summary = "Internal: a schedule that multiplies on tensor cores";
  let description = [{
    At most `blocks` blocks take tiles of the product in turn. A convolution is a
    product of its columns, which exist only in shared memory. A matmul's rows
    count as pixels, and its depth as the channels of one tap.

    - `tile` has the rows and columns of a tile, and the depth of each step of its
      sum. `warps` says how many warps share its rows, and how many its columns.
    - `channels` of each tap are loaded together, `stages` steps ahead.
    - `patch` takes the pixels as a box, whose halo is loaded once for all taps.
    - `groups` of the convolution share a tile.
    - `splits` cuts the sum into parts, which a second kernel adds in order.
    - `resident` keeps the filter in shared memory.
    - `finishers` is how many warps take the sums from shared memory to the
      epilogue. Without them it runs on the accumulators.
    - `mappers` is how many specialized warps run the prologue, which maps the image
      in shared memory before it is multiplied.
    - `specialized` has different warps load, multiply and finish, each at its
      own pace. On `sm_90a` they load by TMA unless there is `gather`, and may use
      `wgmma`.
    - `slides` has `wgmma` take a halo from registers, where each row of it serves
      all the taps that slide over it.
    - `draws` has a block take its next tile from a counter, so that no tile waits
      for a multiprocessor that is busy with other work.
    - `smaller` is the schedule of runs with fewer than `least_pixels` pixels.
  }];
  let parameters = (ins Integers:$tile, Integers:$warps, "int64_t":$channels,
                        "int64_t":$stages, "int64_t":$blocks,
                        OptionalParameter<Integers>:$patch,
                        DefaultValuedParameter<"int64_t", "1">:$groups,
                        DefaultValuedParameter<"int64_t", "1">:$splits,
                        Wf_Flag<>:$resident,
                        DefaultValuedParameter<"int64_t", "0">:$finishers,
                        DefaultValuedParameter<"int64_t", "0">:$mappers,
                        Wf_Flag<>:$specialized, Wf_Flag<>:$gather,
                        Wf_Flag<>:$wgmma, Wf_Flag<>:$slides, Wf_Flag<>:$draws,
                        DefaultValuedParameter<"int64_t", "0">:$least_pixels,
                        OptionalParameter<"Attribute">:$smaller);
}

def Wf_ChainAttr : Wf_Schedule<"Chain", "chain"> {
  let summary = "Internal: a schedule that feeds products to products on chip";
  let description = [{
    The first products give *scores*, which the second products sum over. A block
    takes some rows, and walks along their scores. At most `blocks` blocks take the
    tiles in turn, and `resident` of them must fit a multiprocessor.

    - `tile` has the rows of a tile, the scores of each row that a step takes, and
      the columns of each second product. A warp has 16 rows.
    - `depth` is how much of a first product's sum is loaded at a time.
    - `stages` of each factor fit in shared memory.
    - `held` is how many tiles' left factors fit there whole. With none, they are
      loaded again at every step. For a head that is a convolution, it counts the
      pieces of its image.
    - `wgmma` multiplies by warpgroups. With `overlaps`, the second products of one
      step run while the next step's scores are mapped. With `alternates` too, the
      warpgroups start their products in turn.
    - With `draws`, a block takes each next tile from a counter, as in a
      contraction.
  }];
  let parameters = (ins Integers:$tile, "int64_t":$depth, "int64_t":$stages,
                        "int64_t":$held, "int64_t":$blocks, "int64_t":$resident,
                        Wf_Flag<>:$wgmma, Wf_Flag<>:$overlaps,
                        Wf_Flag<>:$alternates, Wf_Flag<>:$draws);
}

def Wf_ScatterAttr : Wf_Schedule<"Scatter", "scatter"> {
  let summary = "Internal: the schedule of ops that store at computed places";
  let description = [{
    With `sorted`, the updates are sorted by their places, and each element of the
    result sums its own. Otherwise one kernel fills the result, and a second applies
    the updates to it.
  }];
  let parameters = (ins "int64_t":$threads, Wf_Flag<>:$sorted);
}

#endif // WARPFOLD_DIALECT_WFSCHEDULES_TD
