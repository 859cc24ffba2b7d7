warpfold_tablegen(
  WarpfoldCodegenIncGen Passes.td
  Passes.h.inc "-gen-pass-decls -name=Codegen"
  passes.md -gen-pass-doc)
