find_package(GTest REQUIRED CONFIG)

add_library(warpfold-test-kernels MODULE Kernels.cpp)
target_include_directories(warpfold-test-kernels PRIVATE ${PROJECT_SOURCE_DIR})

add_executable(warpfold-runtime-tests LoadTest.cpp RunTest.cpp)
target_link_libraries(warpfold-runtime-tests PRIVATE WarpfoldRuntime
                      WarpfoldFormat GTest::gmock_main)
set_target_properties(warpfold-runtime-tests PROPERTIES BUILD_RPATH_USE_ORIGIN
                                                        ON)
add_dependencies(warpfold-runtime-tests warpfold-test-kernels)
