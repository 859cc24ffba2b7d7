warpfold_add_library(WarpfoldArith ArgumentDivision.cpp ConstantDivision.cpp OperandRanges.cpp
                     Reciprocal.cpp ReduceDivision.cpp)
