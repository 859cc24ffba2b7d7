//===- ConstantPool.cpp - Stores each large constant once -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ConstantPool.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Memory.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::wf;

constexpr int64_t kMaxAttributeBytes = 4096;

static std::pair<uint64_t, std::string_view> getKey(ArrayRef<char> bytes) {
  StringRef text(bytes.data(), bytes.size());
  return {llvm::xxh3_64bits(text), text};
}

/// Refers to `bytes` without copying or owning them.
static AsmResourceBlob borrow(ArrayRef<char> bytes, ShapedType type) {
  return UnmanagedAsmResourceBlob::allocateWithAlign(
      bytes, getElementBytes(type.getElementType()));
}

AsmResourceBlob ConstantPool::allocate(RankedTensorType type) {
  // The heap would keep a freed weight's pages from the system.
  constexpr size_t kMinMappedBytes = 1 << 16;
  using llvm::sys::Memory;
  size_t size = countBytes(type),
         alignment = getElementBytes(type.getElementType());
  if (size < kMinMappedBytes)
    return HeapAsmResourceBlob::allocate(size, alignment);
  std::error_code code;
  llvm::sys::OwningMemoryBlock pages(Memory::allocateMappedMemory(
      size, nullptr, Memory::MF_READ | Memory::MF_WRITE, code));
  if (code)
    llvm::report_bad_alloc_error("there is no memory for a constant");
  ArrayRef<char> bytes(static_cast<char *>(pages.base()), size);
  return {bytes, alignment, [pages = std::move(pages)](auto...) {},
          /*dataIsMutable=*/true};
}

std::optional<ArrayRef<char>> ConstantPool::getBytes(ConstantOp op) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
    return resource.getData();
  auto dense = cast<DenseElementsAttr>(op.getValue());
  if (dense.getElementType().isInteger(1) ||
      std::ssize(dense.getRawData()) != countBytes(op.getType()))
    return std::nullopt;
  return dense.getRawData();
}

LogicalResult ConstantPool::adopt(Operation *graph) {
  // Resources belong to the context, so a neighbour may use them too.
  bool isAlone = !graph->getPrevNode() && !graph->getNextNode();
  SmallVector<ConstantOp> constants;
  graph->walk([&](ConstantOp op) { constants.push_back(op); });
  for (ConstantOp op : constants) {
    auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
    if (!resource)
      continue;
    if (std::ssize(resource.getData()) != countBytes(op.getType()))
      return op.emitOpError("needs ")
             << countBytes(op.getType()) << " bytes, but its resource holds "
             << resource.getData().size();
    Resource &known = resources[resource.getRawHandle()];
    ++known.references;
    known.canFree = isAlone;
  }
  for (ConstantOp op : constants) {
    ElementsAttr original = op.getValue();
    op.setValueAttr(intern(original));
    release(original);
  }
  return success();
}

ElementsAttr ConstantPool::intern(ElementsAttr elements) {
  auto type = cast<RankedTensorType>(elements.getType());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(elements))
    return intern(type, borrow(resource.getData(), type),
                  resource.getRawHandle());
  auto dense = cast<DenseElementsAttr>(elements);
  if (dense.isSplat() || countBytes(type) <= kMaxAttributeBytes)
    return dense;
  // A resource may move to another context, which an attribute's bytes cannot.
  AsmResourceBlob bytes = allocate(type);
  if (type.getElementType().isInteger(1))
    llvm::copy(dense.getValues<bool>(), bytes.getMutableData().begin());
  else
    llvm::copy(dense.getRawData(), bytes.getMutableData().begin());
  return intern(type, std::move(bytes));
}

ElementsAttr ConstantPool::intern(ShapedType type, AsmResourceBlob bytes,
                                  std::optional<Handle> holder) {
  ArrayRef<char> data = bytes.getData();
  if (data.size() <= kMaxAttributeBytes) {
    if (type.getElementType().isInteger(1))
      return DenseElementsAttr::get(
          type, SmallVector<bool>(data.begin(), data.end()));
    return DenseElementsAttr::getFromRawBuffer(type, data);
  }

  if (!holder || !resources.at(*holder).isInterned) {
    std::pair key = getKey(data);
    if (auto known = byContents.find(key); known != byContents.end()) {
      holder = known->second;
    } else {
      // Names that repeated would each take a search to tell apart.
      if (!holder)
        holder = DenseResourceElementsAttr::get(
                     type, "w" + llvm::utohexstr(llvm::Lo_32(key.first)),
                     std::move(bytes))
                     .getRawHandle();
      byContents.try_emplace(key, *holder);
      resources[*holder].isInterned = true;
    }
  }
  ++resources[*holder].references;
  return DenseResourceElementsAttr::get(type, *holder);
}

void ConstantPool::release(ElementsAttr elements) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(elements);
  if (!resource)
    return;
  Handle handle = resource.getRawHandle();
  Resource &known = resources[handle];
  if (--known.references != 0 || !known.canFree)
    return;
  if (known.isInterned)
    byContents.erase(getKey(resource.getData()));
  resources.erase(handle);
  handle.getResource()->setBlob(AsmResourceBlob());
}

ConstantOp ConstantPool::create(OpBuilder &builder, Location loc,
                                ElementsAttr elements) {
  return ConstantOp::create(builder, loc, intern(elements));
}

ConstantOp ConstantPool::create(OpBuilder &builder, Location loc,
                                RankedTensorType type, AsmResourceBlob bytes) {
  return ConstantOp::create(builder, loc, intern(type, std::move(bytes)));
}

void ConstantPool::eraseIfDead(Value value) {
  if (!value.use_empty())
    return;
  if (auto broadcast = value.getDefiningOp<BroadcastOp>()) {
    Value input = broadcast.getInput();
    broadcast.erase();
    eraseIfDead(input);
  } else if (auto constant = value.getDefiningOp<ConstantOp>()) {
    release(constant.getValue());
    constant.erase();
  }
}

bool ConstantPool::hasOneUse(ConstantOp op) const {
  auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
  return op->hasOneUse() &&
         (!resource || resources.at(resource.getRawHandle()).references == 1);
}
