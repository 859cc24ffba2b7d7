# Lays the package out as the wheel does, with links, so that
# PYTHONPATH=build/python imports the sources with this build's libraries.

set(package ${CMAKE_CURRENT_BINARY_DIR}/warpfold)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS warpfold/*.py)
foreach(target ${sources} ${CMAKE_CURRENT_SOURCE_DIR}/warpfold/_torch
               ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET target FILENAME name)
  file(RELATIVE_PATH relative ${package} ${target})
  file(CREATE_LINK ${relative} ${package}/${name} SYMBOLIC)
endforeach()

# PyTorch finds the backend by the entry point that pyproject.toml declares.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/warpfold_checkout.dist-info)
file(WRITE ${metadata}/METADATA
     "Metadata-Version: 2.1\nName: warpfold-checkout\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
     "[torch_dynamo_backends]\nwarpfold = warpfold._torch.backend:compile_graph\n")
