warpfold_tablegen(
  WarpfoldTileIncGen TileOps.td
  TileDialect.h.inc "-gen-dialect-decls -dialect=tile"
  TileDialect.cpp.inc "-gen-dialect-defs -dialect=tile"
  TileEnums.h.inc -gen-enum-decls
  TileEnums.cpp.inc -gen-enum-defs
  TileTypes.h.inc "-gen-typedef-decls -typedefs-dialect=tile"
  TileTypes.cpp.inc "-gen-typedef-defs -typedefs-dialect=tile"
  TileOps.h.inc -gen-op-decls
  TileOps.cpp.inc -gen-op-defs
  tile-ops.md "-gen-dialect-doc -dialect=tile")
