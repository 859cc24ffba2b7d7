# Finds MLIR and defines the helpers that the compiler's folders use.

find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Warpfold needs MLIR 22; found ${LLVM_PACKAGE_VERSION}")
endif()

# Runs mlir-tblgen on `source`. The other arguments are pairs of an output file
# and its flags.
function(warpfold_tablegen target source)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(
      OUTPUT ${output}
      COMMAND
        mlir-tblgen ${flags} -I${PROJECT_SOURCE_DIR}/include
        "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>"
        ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${output}
        -d ${output}.d
      DEPENDS ${source}
      DEPFILE ${output}.d
      COMMAND_EXPAND_LISTS)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
  add_dependencies(WarpfoldHeaders ${target})
endfunction()

# Libraries take MLIR's headers from this target and leave the choice of a
# shared or static MLIR to the binary that links them.
add_library(WarpfoldHeaders INTERFACE)
target_include_directories(WarpfoldHeaders
                           INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(
  WarpfoldHeaders SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include
                                   ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# Most of the time that a file takes to compile would otherwise go to parsing
# these.
option(WARPFOLD_PRECOMPILE_HEADERS "Parse MLIR's common headers only once" OFF)
if(WARPFOLD_PRECOMPILE_HEADERS)
  file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
  add_library(WarpfoldPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
  target_link_libraries(WarpfoldPrecompiled PRIVATE WarpfoldHeaders)
  # With timestamps in it, a header from ccache would look out of date.
  target_compile_options(
    WarpfoldPrecompiled PRIVATE -fno-exceptions
                                "SHELL:-Xclang -fno-pch-timestamp")
  target_precompile_headers(
    WarpfoldPrecompiled
    PRIVATE
    <llvm/ADT/TypeSwitch.h>
    <mlir/Dialect/Arith/IR/Arith.h>
    <mlir/Dialect/Func/IR/FuncOps.h>
    <mlir/Dialect/GPU/IR/GPUDialect.h>
    <mlir/Dialect/Math/IR/Math.h>
    <mlir/Dialect/MemRef/IR/MemRef.h>
    <mlir/Dialect/SCF/IR/SCF.h>
    <mlir/Dialect/Utils/IndexingUtils.h>
    <mlir/Dialect/Vector/IR/VectorOps.h>
    <mlir/IR/IRMapping.h>
    <mlir/IR/Matchers.h>
    <mlir/Pass/Pass.h>
    <mlir/Pass/PassManager.h>
    <mlir/Transforms/GreedyPatternRewriteDriver.h>)
endif()

# warpfold_add_library(<name> <sources>... [LINK <libraries>...])
function(warpfold_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" LINK)
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC WarpfoldHeaders ${ARG_LINK})
  target_compile_options(${name} PRIVATE -fno-exceptions)
  if(WARPFOLD_PRECOMPILE_HEADERS)
    target_precompile_headers(${name} REUSE_FROM WarpfoldPrecompiled)
  endif()
endfunction()

# Lets a target and its users include the C APIs.
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
function(warpfold_use_c_headers name)
  target_include_directories(
    ${name} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_include_directories(${name} SYSTEM
                             PUBLIC $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>)
endfunction()
