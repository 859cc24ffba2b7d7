//===- Elements.cpp - Results that a thread holds -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCores/Elements.h"

using namespace mlir;
using namespace mlir::wf;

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
    kernel.when(inside, [&] { target.storeAt(addresses, values); });
    elements = elements.drop_front(values.size());
  }
}
