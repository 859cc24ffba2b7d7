# What `cmake --install`, CPack and the wheel hold.

include(CMakePackageConfigHelpers)
include(Notices)

# The C APIs only grow, so their number stays. MLIR's C++ has no stable ABI.
set_target_properties(WarpfoldCompiler WarpfoldRuntime PROPERTIES SOVERSION 1)
set_target_properties(WarpfoldMLIR PROPERTIES SOVERSION ${PROJECT_VERSION})

set_target_properties(warpfold-compile warpfold-run
                      PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(WarpfoldCompiler PROPERTIES EXPORT_NAME Compiler
                                                  INSTALL_RPATH $ORIGIN)
set_target_properties(WarpfoldRuntime PROPERTIES EXPORT_NAME Runtime)
set_target_properties(WarpfoldMLIR PROPERTIES EXPORT_NAME MLIR
                                              INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT WARPFOLD_STATIC_MLIR)
  set_target_properties(WarpfoldCompiler PROPERTIES INSTALL_RPATH_USE_LINK_PATH
                                                    ON)
endif()
set(targets warpfold-compile warpfold-run WarpfoldCompiler WarpfoldRuntime)

install(
  TARGETS ${targets}
  RUNTIME DESTINATION warpfold/bin COMPONENT Python EXCLUDE_FROM_ALL
  LIBRARY DESTINATION warpfold/lib COMPONENT Python EXCLUDE_FROM_ALL
          NAMELINK_SKIP)
if(SKBUILD)
  warpfold_install_notices(${SKBUILD_METADATA_DIR}/licenses/third-party
                           COMPONENT Python EXCLUDE_FROM_ALL)
endif()

install(
  TARGETS ${targets}
  EXPORT WarpfoldTargets
  RUNTIME DESTINATION bin
  LIBRARY DESTINATION lib
  INCLUDES DESTINATION include include/warpfold/third-party)
install(DIRECTORY include/warpfold-c DESTINATION include)
install(FILES include/warpfold/Builder.h include/warpfold/Compiler.h
              include/warpfold/Devices.h DESTINATION include/warpfold)
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h
        DESTINATION include/warpfold/third-party/dlpack)
install(FILES LICENSE DESTINATION share/doc/warpfold)
warpfold_install_notices(share/doc/warpfold/third-party)

install(
  TARGETS WarpfoldMLIR
  EXPORT WarpfoldMLIRTargets
  LIBRARY DESTINATION lib
  INCLUDES DESTINATION include)
foreach(header Devices.h Dialect/Axes.h Dialect/Extents.h Dialect/Shapes.h
               Dialect/WfAttrs.h Dialect/WfOps.h Driver/Registration.h Target/Target.h)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES include/warpfold/${header}
          DESTINATION include/warpfold/${folder})
endforeach()
install(
  DIRECTORY ${PROJECT_BINARY_DIR}/include/warpfold/Dialect
  DESTINATION include/warpfold
  FILES_MATCHING
  PATTERN *.h.inc
  PATTERN CMakeFiles EXCLUDE)

set(package lib/cmake/Warpfold)
write_basic_package_version_file(WarpfoldConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES cmake/WarpfoldConfig.cmake
              ${PROJECT_BINARY_DIR}/WarpfoldConfigVersion.cmake
        DESTINATION ${package})
install(EXPORT WarpfoldTargets NAMESPACE Warpfold:: DESTINATION ${package})
install(EXPORT WarpfoldMLIRTargets NAMESPACE Warpfold:: DESTINATION ${package})

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME
    warpfold-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
