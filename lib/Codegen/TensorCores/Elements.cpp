//===- Elements.cpp - Results that a thread holds -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/Elements.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::wf;

/// Has the vector of `store` computed before its branch. LLVM would otherwise
/// move all that leads to it inside, loads too, where nothing else overlaps it.
static void pinBeforeBranch(vector::StoreOp store) {
  auto vector = store.getValueToStore().getDefiningOp<vector::FromElementsOp>();
  int64_t bytes = countBytes(store.getVectorType());
  if (bytes % 4 != 0 ||
      vector.getElements().front().getParentBlock() == store->getBlock())
    return;
  vector->moveBefore(store->getParentOp());
  ImplicitLocOpBuilder b(store.getLoc(), store->getParentOp());
  auto type = VectorType::get(bytes / 4, b.getI32Type());
  auto words = vector::ToElementsOp::create(
      b, vector::BitCastOp::create(b, type, vector));
  Values pinned;
  for (Value word : words.getResults())
    pinned.push_back(LLVM::InlineAsmOp::create(
                         b, word.getType(), word, "", "=r,0",
                         /*has_side_effects=*/true,
                         /*is_align_stack=*/false, LLVM::TailCallKind::None,
                         /*asm_dialect=*/nullptr, /*operand_attrs=*/nullptr)
                         .getRes());
  store.getValueToStoreMutable().set(vector::BitCastOp::create(
      b, vector.getType(), vector::FromElementsOp::create(b, type, pinned)));
}

void wf::storeElements(KernelBuilder &kernel, Buffer &target,
                       ArrayRef<ContractedElement> elements) {
  while (!elements.empty()) {
    const Condition &inside = elements.front().place.inside;
    SmallVector<Index> addresses;
    Values values;
    for (const ContractedElement &element : elements) {
      Index address = target.getAddress(element.place.point);
      if (element.place.inside != inside)
        break;
      addresses.push_back(address);
      values.push_back(element.value);
    }
    kernel.when(inside, [&] {
      target.storeAt(addresses, values);
      if (!inside.always())
        llvm::for_each(kernel.getBlock()->getOps<vector::StoreOp>(),
                       pinBeforeBranch);
    });
    elements = elements.drop_front(values.size());
  }
}
