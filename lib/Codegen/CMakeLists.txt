warpfold_tablegen(
  WarpfoldKernelOpIncGen Ops/KernelOpInterface.td
  KernelOpInterface.h.inc -gen-op-interface-decls
  KernelOpInterface.cpp.inc -gen-op-interface-defs)
warpfold_tablegen(
  WarpfoldScheduleIncGen Schedules/ScheduleInterface.td
  ScheduleInterface.h.inc -gen-attr-interface-decls
  ScheduleInterface.cpp.inc -gen-attr-interface-defs)

warpfold_add_library(
  WarpfoldCodegen
  Bands/ComputedFilter.cpp
  Bands/LanedBand.cpp
  Bands/PaddingBand.cpp
  Bands/PeriodicFilter.cpp
  Bands/Sampler.cpp
  Bands/SamplingBand.cpp
  Bands/SymbolicSamplingBand.cpp
  Bands/WindowBand.cpp
  Chain/ChainSchedule.cpp
  Chain/ChainTiling.cpp
  Chain/Products.cpp
  Chain/Ranking.cpp
  Chain/RunningSoftmax.cpp
  Chain/Streams.cpp
  Chain/Walker.cpp
  Contraction/Candidates.cpp
  Contraction/Contraction.cpp
  Contraction/Copies.cpp
  Contraction/Epilogue.cpp
  Contraction/Estimate.cpp
  Contraction/Factors.cpp
  Contraction/FragmentLoader.cpp
  Contraction/Geometry.cpp
  Contraction/Multiplier.cpp
  Contraction/MultistagePipeline.cpp
  Contraction/PixelReduction.cpp
  Contraction/Prologue.cpp
  Contraction/SpecializedPipeline.cpp
  Contraction/TileQueue.cpp
  Contraction/Tiles.cpp
  Contraction/Tiling.cpp
  Contraction/Variants.cpp
  Kernel/Buffer.cpp
  Kernel/Index.cpp
  Kernel/IndexBuilder.cpp
  Kernel/KernelBuilder.cpp
  Kernel/Program.cpp
  Ops/BandEmitter.cpp
  Ops/Depthwise.cpp
  Ops/Evaluator.cpp
  Ops/FusionAnalysis.cpp
  Ops/IndexingEmitters.cpp
  Ops/LayoutEmitters.cpp
  Ops/Moments.cpp
  Ops/Scalars.cpp
  Ops/Taps.cpp
  Ops/TensorEmitters.cpp
  Ops/Views.cpp
  Ops/WarpEmitters.cpp
  Ops/WarpSampler.cpp
  Ops/WindowEmitters.cpp
  Passes/ChainConvolutions.cpp
  Passes/CheckOverflow.cpp
  Passes/ChooseSchedules.cpp
  Passes/ConvertToGPU.cpp
  Passes/Decompose.cpp
  Passes/ExtendProducts.cpp
  Passes/Fusions.cpp
  Passes/Pipeline.cpp
  Passes/PlanMemory.cpp
  Patch/PatchChain.cpp
  Patch/PatchSchedule.cpp
  Patch/PatchTiling.cpp
  Patch/Ranking.cpp
  Patch/WarpProduct.cpp
  Scatter/PoolScatter.cpp
  Scatter/RadixSort.cpp
  Scatter/ScatterSchedule.cpp
  Scatter/SortedScatter.cpp
  Schedules/Blas.cpp
  Schedules/Depthwise.cpp
  Schedules/FusionKernel.cpp
  Schedules/Names.cpp
  Schedules/Runs.cpp
  Schedules/ScheduleInterface.cpp
  Schedules/Staged.cpp
  TensorCores/Elements.cpp
  TensorCores/Panel.cpp
  TensorCores/Roles.cpp
  TensorCores/Split.cpp
  Tuning/CostModel.cpp
  Tuning/DepthwisePlans.cpp
  Tuning/DepthwiseWork.cpp
  Tuning/Machine.cpp
  Tuning/MemoryWork.cpp
  Tuning/Plan.cpp
  Tuning/RangeSearch.cpp
  Tuning/Search.cpp
  Tuning/TileWork.cpp
  LINK
  WarpfoldArith
  WarpfoldDialect
  WarpfoldTile
  WarpfoldTransforms)
target_include_directories(WarpfoldCodegen PRIVATE .)
target_include_directories(WarpfoldCodegen SYSTEM
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
