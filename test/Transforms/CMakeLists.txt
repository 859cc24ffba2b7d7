find_package(GTest REQUIRED CONFIG)

add_executable(warpfold-transforms-tests EquivalenceTest.cpp RandomGraph.cpp
                                         WeightsTest.cpp)
target_compile_options(warpfold-transforms-tests PRIVATE -fno-exceptions)
target_link_libraries(warpfold-transforms-tests
                      PRIVATE WarpfoldTransforms MLIR LLVM GTest::gtest_main)
add_dependencies(check-warpfold warpfold-transforms-tests)
