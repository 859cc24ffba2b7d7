# Defines Warpfold::Compiler, Warpfold::Runtime and the tools. The component
# MLIR adds Warpfold::MLIR, and is the only one that needs MLIR's own package.

include(${CMAKE_CURRENT_LIST_DIR}/WarpfoldTargets.cmake)

foreach(_warpfold_component IN LISTS Warpfold_FIND_COMPONENTS)
  if(_warpfold_component STREQUAL "MLIR")
    include(CMakeFindDependencyMacro)
    find_dependency(MLIR CONFIG HINTS /usr/lib/llvm-22)
    if(LLVM_VERSION_MAJOR EQUAL 22)
      include(${CMAKE_CURRENT_LIST_DIR}/WarpfoldMLIRTargets.cmake)
      target_include_directories(Warpfold::MLIR INTERFACE ${LLVM_INCLUDE_DIRS}
                                                          ${MLIR_INCLUDE_DIRS})
    endif()
  endif()
  if(TARGET Warpfold::${_warpfold_component})
    set(Warpfold_${_warpfold_component}_FOUND TRUE)
  elseif(Warpfold_FIND_REQUIRED_${_warpfold_component})
    set(Warpfold_FOUND FALSE)
    set(Warpfold_NOT_FOUND_MESSAGE
        "The components are Compiler, Runtime and, with MLIR 22, MLIR.")
  endif()
endforeach()
