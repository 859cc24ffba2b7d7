//===- Expressions.h - Evaluating a module's expressions ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_RUNTIME_EXPRESSIONS_H
#define WARPFOLD_RUNTIME_EXPRESSIONS_H

#include "runtime/Module_generated.h"

#include <optional>
#include <span>
#include <vector>

namespace warpfold::runtime {

/// Returns the value of each expression that depends on no symbol.
std::vector<std::optional<int64_t>>
foldExprs(std::span<const format::Expr> exprs);

/// Gives each expression its value in `values`.
void evaluateExprs(std::span<const format::Expr> exprs,
                   std::span<const int64_t> symbols, std::span<int64_t> values);

} // namespace warpfold::runtime

#endif // WARPFOLD_RUNTIME_EXPRESSIONS_H
