warpfold_add_library(
  WarpfoldBuilder
  AttributeReader.cpp
  DLPack.cpp
  ElementwiseOps.cpp
  ExtentTable.cpp
  GraphBuilder.cpp
  TensorOps.cpp
  LINK
  WarpfoldReference)
target_include_directories(WarpfoldBuilder PUBLIC ${PROJECT_SOURCE_DIR}/lib)
warpfold_use_c_headers(WarpfoldBuilder)
