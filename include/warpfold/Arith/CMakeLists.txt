warpfold_tablegen(
  WarpfoldArithIncGen Passes.td
  Passes.h.inc "-gen-pass-decls -name=Arith"
  passes.md -gen-pass-doc)
