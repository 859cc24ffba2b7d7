warpfold_tablegen(
  WarpfoldTargetPassesIncGen Passes.td
  Passes.h.inc "-gen-pass-decls -name Target"
  passes.md -gen-pass-doc)
