find_package(GTest REQUIRED CONFIG)

warpfold_add_library(WarpfoldRandomGraph RandomGraph.cpp LINK WarpfoldDialect)

add_executable(warpfold-transforms-tests EquivalenceTest.cpp WeightsTest.cpp)
target_compile_options(warpfold-transforms-tests PRIVATE -fno-exceptions)
target_link_libraries(
  warpfold-transforms-tests PRIVATE WarpfoldRandomGraph WarpfoldTransforms MLIR
                                    LLVM GTest::gtest_main)
add_dependencies(check-warpfold warpfold-transforms-tests)
