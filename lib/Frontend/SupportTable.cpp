//===- SupportTable.cpp - Prints docs/onnx-operators.md -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frontend/Operators.h"

#include <cstdio>

using namespace warpfold::onnx;

int main() {
  std::string page = join(
      "<!-- Generated from lib/Frontend by the target update-docs. -->\n\n",
      "# ONNX operators\n\nEach is supported from the opset shown to opset ",
      kMaxOpset, ", for [the supported types](onnx.md#what-is-supported).\n",
      "A *static* operand must be [known at compile "
      "time](onnx.md#shapes).\n\n",
      "| Operator | From | Notes |\n|---|--:|---|\n");
  for (const auto &[name, op] : getOperators())
    page += join("| ", name, " | ", op.since, " | ", op.notes, " |\n");
  return std::fputs(page.c_str(), stdout) == EOF;
}
