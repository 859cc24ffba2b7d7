add_subdirectory(Arith)
add_subdirectory(Dialect)
add_subdirectory(Driver)
add_subdirectory(Transforms)
