warpfold_add_library(WarpfoldArith ConstantDivision.cpp Reciprocal.cpp
                     ReduceDivision.cpp)
