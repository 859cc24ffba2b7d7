find_package(GTest REQUIRED CONFIG)

add_executable(warpfold-builder-tests BuilderTest.cpp)
target_link_libraries(warpfold-builder-tests
                      PRIVATE WarpfoldCompiler WarpfoldRuntime GTest::gmock_main)
add_dependencies(check-warpfold warpfold-builder-tests)
