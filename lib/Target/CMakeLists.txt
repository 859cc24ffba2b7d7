# By file, because LLD's own CMake targets insist on the shared LLVM.
find_library(LLD_ELF_LIBRARY lldELF HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(LLD_COMMON_LIBRARY lldCommon HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(ZSTD_LIBRARY NAMES libzstd.a zstd REQUIRED)
find_package(ZLIB REQUIRED)

warpfold_add_library(
  WarpfoldTarget
  Backend.cpp
  ByteConversions.cpp
  ConstantSection.cpp
  ConvertToLLVM.cpp
  EmulateGPU.cpp
  EmulateTiles.cpp
  ExprTable.cpp
  MathPatterns.cpp
  MergeKernels.cpp
  Serialize.cpp
  SetDevice.cpp
  SplitKernels.cpp
  StartEarly.cpp
  Toolchain.cpp
  Translate.cpp
  LINK
  WarpfoldDialect
  WarpfoldFormat
  WarpfoldTile
  ${LLD_ELF_LIBRARY}
  ${LLD_COMMON_LIBRARY}
  ${ZSTD_LIBRARY}
  ZLIB::ZLIB)
