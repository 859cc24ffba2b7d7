find_package(GTest REQUIRED CONFIG)

add_executable(warpfold-arith-tests ReciprocalTest.cpp ReduceDivisionTest.cpp)
target_link_libraries(warpfold-arith-tests PRIVATE WarpfoldArith MLIR LLVM
                                                   GTest::gtest_main)
