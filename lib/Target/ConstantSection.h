//===- ConstantSection.h - The constants of a .wfm file -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_TARGET_CONSTANTSECTION_H
#define WARPFOLD_LIB_TARGET_CONSTANTSECTION_H

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::wf {

/// Gives each constant its place, and copies none until the file has room.
class ConstantSection {
public:
  struct Place {
    size_t offset, size;
  };

  /// Adds `global`, unless it has a place already.
  FailureOr<Place> add(memref::GlobalOp global);

  size_t getSize() const { return size; }

  /// Fills `getSize()` bytes. If it `freesResources`, each goes as soon as it
  /// is written, so that the weights are never in memory twice.
  void write(char *section, bool freesResources) const;

private:
  llvm::MapVector<memref::GlobalOp, Place> places;
  size_t size = 0;
};

} // namespace mlir::wf

#endif // WARPFOLD_LIB_TARGET_CONSTANTSECTION_H
