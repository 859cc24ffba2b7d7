find_package(GTest REQUIRED CONFIG)

add_library(warpfold-test-kernels MODULE Kernels.cpp)
target_include_directories(warpfold-test-kernels PRIVATE ${PROJECT_SOURCE_DIR})

add_library(WarpfoldRunTests OBJECT RunTest.cpp)
target_link_libraries(WarpfoldRunTests PUBLIC WarpfoldRuntime WarpfoldFormat
                                              GTest::gmock_main)

add_executable(warpfold-runtime-tests LoadTest.cpp)
target_link_libraries(warpfold-runtime-tests PRIVATE WarpfoldRunTests)
set_target_properties(warpfold-runtime-tests PROPERTIES BUILD_RPATH_USE_ORIGIN
                                                        ON)
add_dependencies(warpfold-runtime-tests warpfold-test-kernels)

# One library is both driver/libcuda.so.1 and lib/libcublas.so.13, so a test
# reaches the first through the loader's path and the second through CUDA_HOME.
set(mock ${PROJECT_BINARY_DIR}/mock-cuda)
add_library(warpfold-mock-cuda SHARED MockCuda.cpp
                                      ${PROJECT_SOURCE_DIR}/runtime/Host/Gemm.cpp)
set_target_properties(
  warpfold-mock-cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                LIBRARY_OUTPUT_DIRECTORY ${mock}/driver)
warpfold_use_c_headers(warpfold-mock-cuda)
target_link_libraries(warpfold-mock-cuda PRIVATE WarpfoldFormat)
file(MAKE_DIRECTORY ${mock}/lib)
file(CREATE_LINK ../driver/libcuda.so.1 ${mock}/lib/libcublas.so.13 SYMBOLIC)

add_executable(warpfold-mock-tests EnduranceTest.cpp FaultTest.cpp)
target_compile_definitions(warpfold-mock-tests
                           PRIVATE WARPFOLD_MOCK_CUDA="${mock}")
target_link_libraries(warpfold-mock-tests PRIVATE WarpfoldRunTests
                                                  warpfold-mock-cuda)
add_dependencies(warpfold-mock-tests warpfold-test-kernels)
# The mock then comes before a real driver on LD_LIBRARY_PATH.
target_link_options(warpfold-mock-tests PRIVATE LINKER:--disable-new-dtags)
