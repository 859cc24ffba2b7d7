warpfold_add_library(WarpfoldTile LowerTiles.cpp TileOps.cpp)
