find_program(WARPFOLD_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_custom_target(
  check-warpfold
  COMMAND ${WARPFOLD_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  COMMAND warpfold-arith-tests --gtest_brief=1
  DEPENDS WarpfoldDocs warpfold-opt warpfold-compile warpfold-run
  USES_TERMINAL)
add_subdirectory(Arith)
add_subdirectory(Builder)
add_subdirectory(Transforms)
add_subdirectory(fuzz)
add_subdirectory(runtime)
