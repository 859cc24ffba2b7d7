add_executable(warpfold-opt warpfold-opt.cpp)
target_link_libraries(warpfold-opt PRIVATE WarpfoldDriver MLIR LLVM)
