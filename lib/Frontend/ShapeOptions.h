//===- ShapeOptions.h - The shapes that a user asks for -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef WARPFOLD_LIB_FRONTEND_SHAPEOPTIONS_H
#define WARPFOLD_LIB_FRONTEND_SHAPEOPTIONS_H

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace warpfold::onnx {

/// The values that a dimension may take. If the ends are equal, it is fixed.
struct Bounds {
  int64_t min = 0, max = 0, multiple = 1;

  /// Moves both ends inwards to multiples.
  Bounds aligned() const {
    return {(min + multiple - 1) / multiple * multiple,
            max / multiple * multiple, multiple};
  }

  bool operator==(const Bounds &) const = default;
};

using Dimensions = std::map<std::string, Bounds, std::less<>>;

struct ShapeOptions {
  /// An extent, or the name of a dimension.
  using Axis = std::variant<int64_t, std::string>;

  /// Takes the text of one option, or says what is wrong with it.
  std::optional<std::string> add(std::string_view text);

  /// By the names of inputs.
  std::map<std::string, std::vector<Axis>, std::less<>> inputs;
  Dimensions dimensions;
};

} // namespace warpfold::onnx

#endif // WARPFOLD_LIB_FRONTEND_SHAPEOPTIONS_H
