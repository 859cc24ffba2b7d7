//===- Elements.h - Results that a thread holds ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_CODEGEN_TENSORCORES_ELEMENTS_H
#define WARPFOLD_LIB_CODEGEN_TENSORCORES_ELEMENTS_H

#include "Kernel/KernelBuilder.h"

namespace mlir::wf {

/// Coordinates, and whether they lie inside their tensor.
struct Place {
  Point point;
  Condition inside;
};

/// An element of a product's result, or a part of one.
struct ContractedElement {
  Place place;
  Value value;
};

/// Stores those of `elements` that are inside.
void storeElements(KernelBuilder &kernel, Buffer &target,
                   ArrayRef<ContractedElement> elements);

} // namespace mlir::wf

#endif // WARPFOLD_LIB_CODEGEN_TENSORCORES_ELEMENTS_H
