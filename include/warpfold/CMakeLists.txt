add_subdirectory(Arith)
add_subdirectory(Dialect)
add_subdirectory(Target)
add_subdirectory(Transforms)
