find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# All that the compiler shares with the runtime: Module.fbs, Envelope.h,
# HostAbi.h and CudaRoots.h, included as "runtime/...".
set(generated ${CMAKE_CURRENT_BINARY_DIR}/include)
add_custom_command(
  OUTPUT ${generated}/runtime/Module_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api -o ${generated}/runtime
          ${CMAKE_CURRENT_SOURCE_DIR}/Module.fbs
  DEPENDS Module.fbs)
add_library(WarpfoldFormat INTERFACE ${generated}/runtime/Module_generated.h)
target_include_directories(WarpfoldFormat INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(
  WarpfoldFormat SYSTEM INTERFACE ${generated} ${FLATBUFFERS_INCLUDE_DIR}
                                  ${XXHASH_INCLUDE_DIR})
target_link_libraries(WarpfoldFormat INTERFACE ${CMAKE_DL_LIBS})
