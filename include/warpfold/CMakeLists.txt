add_subdirectory(Arith)
add_subdirectory(Dialect)
add_subdirectory(Transforms)
