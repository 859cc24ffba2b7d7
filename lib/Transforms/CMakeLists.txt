warpfold_add_library(WarpfoldTransforms CollapseLayout.cpp ConvToIm2col.cpp
                     Pipeline.cpp LINK WarpfoldDialect)
