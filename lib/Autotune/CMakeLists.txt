warpfold_add_library(
  WarpfoldAutotune
  Autotune.cpp
  LoneFusion.cpp
  Timing.cpp
  TuningFile.cpp
  LINK
  WarpfoldDriver
  WarpfoldFormat
  WarpfoldRuntime)
target_include_directories(WarpfoldAutotune INTERFACE ..)
