add_subdirectory(Arith)
add_subdirectory(Codegen)
add_subdirectory(Dialect)
add_subdirectory(Target)
add_subdirectory(Tile)
add_subdirectory(Transforms)

# The pages in docs/ that come from the sources. A test checks that they are
# current, and the target update-docs makes them so.
set(pass_pages Transforms Codegen Arith Target)
list(TRANSFORM pass_pages APPEND /passes.md)
list(TRANSFORM pass_pages PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
file(CONFIGURE OUTPUT heading.md CONTENT "# Passes\n\n")
add_custom_target(
  WarpfoldDocs ALL
  COMMAND ${CMAKE_COMMAND} -E copy Dialect/dialect.md dialect.md
  COMMAND ${CMAKE_COMMAND} -E copy Tile/tile-ops.md tile-ops.md
  COMMAND ${CMAKE_COMMAND} -E cat heading.md ${pass_pages} > passes.md
  COMMAND warpfold-onnx-table > onnx-operators.md)
add_dependencies(WarpfoldDocs WarpfoldHeaders)
add_custom_target(
  update-docs
  COMMAND ${CMAKE_COMMAND} -E copy dialect.md passes.md onnx-operators.md
          tile-ops.md ${PROJECT_SOURCE_DIR}/docs
  DEPENDS WarpfoldDocs)
