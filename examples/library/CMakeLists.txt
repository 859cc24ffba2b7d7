# A project of its own, which uses an installed Warpfold:
#
#   cmake -S examples/library -B build-examples -DCMAKE_PREFIX_PATH=<prefix>

cmake_minimum_required(VERSION 3.25)
project(WarpfoldExamples LANGUAGES C CXX)

find_package(Warpfold 0.1 REQUIRED)

add_executable(importer importer.cpp)
target_link_libraries(importer PRIVATE Warpfold::Compiler)

add_executable(build-graph build_graph.c)
target_link_libraries(build-graph PRIVATE Warpfold::Compiler)

add_executable(run-module run_module.c)
target_link_libraries(run-module PRIVATE Warpfold::Runtime)

find_package(Warpfold QUIET COMPONENTS MLIR)
if(TARGET Warpfold::MLIR)
  add_executable(mlir-pipeline mlir_pipeline.cpp)
  target_link_libraries(mlir-pipeline PRIVATE Warpfold::MLIR)
endif()
