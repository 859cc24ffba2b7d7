warpfold_tablegen(
  WarpfoldDialectIncGen WfOps.td
  WfDialect.h.inc "-gen-dialect-decls -dialect=wf"
  WfDialect.cpp.inc "-gen-dialect-defs -dialect=wf"
  WfEnums.h.inc -gen-enum-decls
  WfEnums.cpp.inc -gen-enum-defs
  WfAttrs.h.inc "-gen-attrdef-decls -attrdefs-dialect=wf"
  WfAttrs.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=wf"
  WfOps.h.inc -gen-op-decls
  WfOps.cpp.inc -gen-op-defs
  dialect.md "-gen-dialect-doc -dialect=wf")
warpfold_tablegen(
  WarpfoldInterfacesIncGen WfInterfaces.td
  WfInterfaces.h.inc -gen-op-interface-decls
  WfInterfaces.cpp.inc -gen-op-interface-defs)
