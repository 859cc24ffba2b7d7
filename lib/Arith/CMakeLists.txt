warpfold_add_library(WarpfoldArith ConstantDivision.cpp OperandRanges.cpp
                     Reciprocal.cpp ReduceDivision.cpp)
