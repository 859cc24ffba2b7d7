warpfold_add_library(WarpfoldDialect Shapes.cpp WfAttrs.cpp WfDialect.cpp
                     TensorOps.cpp WindowOps.cpp)
