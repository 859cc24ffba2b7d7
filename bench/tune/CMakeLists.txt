add_library(WarpfoldCostModel MODULE CostModel.cpp)
set_target_properties(WarpfoldCostModel PROPERTIES OUTPUT_NAME warpfold-cost-model)
target_compile_options(WarpfoldCostModel PRIVATE -fno-exceptions)
target_include_directories(WarpfoldCostModel
                           PRIVATE ${PROJECT_SOURCE_DIR}/lib/Codegen)
target_include_directories(WarpfoldCostModel SYSTEM
                           PRIVATE ${PROJECT_BINARY_DIR}/lib/Codegen)
target_link_libraries(WarpfoldCostModel PRIVATE WarpfoldDriver MLIR LLVM)
target_link_options(WarpfoldCostModel PRIVATE LINKER:--exclude-libs,ALL)
