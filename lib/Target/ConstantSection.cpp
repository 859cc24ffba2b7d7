//===- ConstantSection.cpp - The constants of a .wfm file -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ConstantSection.h"

#include "runtime/Envelope.h"
#include "warpfold/Dialect/WfOps.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::wf;
namespace format = warpfold::format;

static DenseResourceElementsAttr getResource(memref::GlobalOp global) {
  return dyn_cast_if_present<DenseResourceElementsAttr>(
      global.getConstantInitValue());
}

/// Returns the bytes of every element, or of one that repeats.
static ArrayRef<char> getData(memref::GlobalOp global) {
  if (DenseResourceElementsAttr resource = getResource(global))
    return resource.getData();
  auto dense = dyn_cast_if_present<DenseIntOrFPElementsAttr>(
      global.getConstantInitValue());
  return dense ? dense.getRawData() : ArrayRef<char>();
}

FailureOr<ConstantSection::Place>
ConstantSection::add(memref::GlobalOp global) {
  if (auto *known = places.find(global); known != places.end())
    return known->second;

  MemRefType type = global.getType();
  auto refuseContents = [&] {
    return global.emitOpError("must be a constant with all of its bytes");
  };
  if (!type.getLayout().isIdentity() || !type.getElementType().isIntOrFloat() ||
      type.getElementTypeBitWidth() % 8)
    return refuseContents();
  uint64_t bytes = getElementBytes(type.getElementType());
  for (uint64_t extent : type.getShape())
    bytes = llvm::SaturatingMultiply(bytes, extent);
  if (getData(global).size() != bytes &&
      !isa_and_present<DenseIntOrFPElementsAttr>(global.getConstantInitValue()))
    return refuseContents();

  size_t offset = llvm::alignTo(size, format::kConstantAlignment);
  if (bytes > format::kMaxConstantBytes - offset)
    return global.emitError("a module holds at most 1 TiB of constants");
  size = offset + bytes;
  return places[global] = {offset, bytes};
}

/// Repeats `data` until `result` is full.
static void fill(MutableArrayRef<char> result, ArrayRef<char> data) {
  size_t done = std::min(data.size(), result.size());
  std::copy_n(data.data(), done, result.data());
  for (; done < result.size(); done *= 2)
    std::copy_n(result.data(), std::min(done, result.size() - done),
                result.data() + done);
}

void ConstantSection::write(char *section, bool freesResources) const {
  // Constants of several types may share one resource.
  DenseMap<AsmDialectResourceHandle, size_t> usesLeft;
  for (memref::GlobalOp global : llvm::make_first_range(places))
    if (DenseResourceElementsAttr resource = getResource(global))
      ++usesLeft[resource.getRawHandle()];

  char *end = section;
  for (auto [global, place] : places) {
    char *start = section + place.offset;
    std::fill(end, start, 0);
    fill({start, place.size}, getData(global));
    end = start + place.size;
    DenseResourceElementsAttr resource = getResource(global);
    if (freesResources && resource && --usesLeft[resource.getRawHandle()] == 0)
      resource.getRawHandle().getResource()->setBlob(AsmResourceBlob());
  }
}
