warpfold_tablegen(
  WarpfoldTransformsIncGen Passes.td
  Passes.h.inc "-gen-pass-decls -name=Tensor"
  passes.md -gen-pass-doc)
