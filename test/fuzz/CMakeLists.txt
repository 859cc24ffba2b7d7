# Each reader's fuzzer has an instrumented copy of the reader's own sources, so
# it is of use in any build. The preset `fuzz` instruments all the rest too.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  return()
endif()

add_library(WarpfoldFuzzing INTERFACE)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=function)
target_compile_options(
  WarpfoldFuzzing INTERFACE ${sanitizers} -fno-sanitize-recover=all
                            -gline-tables-only -D_GLIBCXX_ASSERTIONS)
target_link_options(WarpfoldFuzzing INTERFACE ${sanitizers})
target_include_directories(
  WarpfoldFuzzing INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include
                            ${PROJECT_SOURCE_DIR}/lib)
target_include_directories(
  WarpfoldFuzzing SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR} ${LLVM_INCLUDE_DIRS}
                                   ${PROTOZERO_INCLUDE_DIR})

add_custom_target(warpfold-fuzzers)

# warpfold_add_fuzzer(<name> <sources>... [FOLDER <folder> COPY <sources>...]
#                     LINK <libraries>...)
function(warpfold_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" FOLDER "COPY;LINK")
  set(fuzzer warpfold-fuzz-${name})
  add_executable(${fuzzer} EXCLUDE_FROM_ALL ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${fuzzer} PRIVATE WarpfoldFuzzing ${ARG_LINK})
  add_dependencies(warpfold-fuzzers ${fuzzer})
  if(ARG_COPY)
    list(TRANSFORM ARG_COPY PREPEND ${PROJECT_SOURCE_DIR}/${ARG_FOLDER}/)
    add_library(${fuzzer}-reader OBJECT EXCLUDE_FROM_ALL ${ARG_COPY})
    # clang-tidy would check each source twice.
    set_target_properties(${fuzzer}-reader PROPERTIES EXPORT_COMPILE_COMMANDS
                                                      OFF)
    target_link_libraries(${fuzzer}-reader PRIVATE WarpfoldFuzzing ${ARG_LINK})
    target_link_libraries(${fuzzer} PRIVATE ${fuzzer}-reader)
  endif()
endfunction()

# Optimising instrumented code would take far longer than CI's short run does.
if(NOT CMAKE_CXX_FLAGS MATCHES fuzzer)
  target_compile_options(WarpfoldFuzzing INTERFACE -O0)
endif()

warpfold_add_fuzzer(npy NpyFuzzer.cpp FOLDER tools COPY Array.cpp Npy.cpp
                    LINK LLVM)
warpfold_add_fuzzer(
  wfm WfmFuzzer.cpp
  FOLDER runtime
  COPY Expressions.cpp Layout.cpp Module.cpp ModuleBytes.cpp ModuleFile.cpp
       Shapes.cpp
  LINK WarpfoldFormat)
get_target_property(importer WarpfoldFrontend SOURCES)
warpfold_add_fuzzer(
  onnx OnnxFuzzer.cpp ProtobufMutator.cpp
  FOLDER lib/Frontend
  COPY ${importer}
  LINK WarpfoldCompiler)
warpfold_add_fuzzer(
  pipeline PipelineFuzzer.cpp
  LINK WarpfoldCompiler WarpfoldRandomGraph WarpfoldRuntime MLIR LLVM)
