warpfold_add_library(
  WarpfoldTransforms
  ChooseLayouts.cpp
  CollapseLayout.cpp
  CommuteRowMoves.cpp
  ConstantPool.cpp
  ConvToDepthwise.cpp
  ConvToIm2col.cpp
  ExpandNormalizations.cpp
  ExpandOps.cpp
  ExpandQuantization.cpp
  ExpandRandom.cpp
  ExpandScans.cpp
  FindChains.cpp
  FlattenPatches.cpp
  FoldConstants.cpp
  FoldQuantization.cpp
  FoldScales.cpp
  FoldUpsampling.cpp
  Fuse.cpp
  FusionGroup.cpp
  Images.cpp
  LayoutGraph.cpp
  LinearLayer.cpp
  Magnitudes.cpp
  MergeConvolutions.cpp
  MergeProducts.cpp
  NarrowPrecision.cpp
  OutlineChain.cpp
  Pipeline.cpp
  PrepareContractions.cpp
  Sensitivity.cpp
  RefineShapes.cpp
  SplitProducts.cpp
  UnflattenTransposes.cpp
  UnifyShapes.cpp
  Weights.cpp
  LINK
  WarpfoldDialect
  WarpfoldReference)

# These loops touch every weight, whatever the build type. A header that was
# precompiled at another level would be refused.
set_source_files_properties(Weights.cpp PROPERTIES COMPILE_OPTIONS -O2
                                                   SKIP_PRECOMPILE_HEADERS ON)
