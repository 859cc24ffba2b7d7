add_subdirectory(Arith)
add_subdirectory(Dialect)
