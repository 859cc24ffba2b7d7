//===- ShapeOptions.cpp - The shapes that a user asks for -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frontend/Onnx.h"

#include "Frontend/Errors.h"

#include <algorithm>
#include <cctype>
#include <charconv>

using namespace warpfold;
using namespace warpfold::onnx;

using Text = std::string_view;

static std::vector<Text> split(Text text, Text separator) {
  std::vector<Text> parts;
  for (size_t end = 0; end != Text::npos;) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end == Text::npos ? 0 : end + separator.size());
  }
  return parts;
}

static std::optional<int64_t> parseNumber(Text text) {
  int64_t number = 0;
  const char *end = text.data() + text.size();
  auto [stop, code] = std::from_chars(text.data(), end, number);
  if (code != std::errc() || stop != end || number < 0)
    return std::nullopt;
  return number;
}

/// Parses "8", "1..64" or "32..2048/16".
static std::optional<Bounds> parseBounds(Text text) {
  std::vector<Text> parts = split(text, "/"), ends = split(parts.front(), "..");
  std::optional<int64_t> min = parseNumber(ends.front()),
                         max = parseNumber(ends.back());
  std::optional<int64_t> multiple =
      parts.size() == 2 ? parseNumber(parts.back()) : 1;
  if (parts.size() > 2 || ends.size() > 2 || !min || !max || !multiple)
    return std::nullopt;
  return Bounds{*min, *max, *multiple};
}

/// Records "H=32..2048" and returns its name, or nothing if it is ill-formed.
static std::optional<std::string> addDimension(Text text,
                                               Dimensions &dimensions) {
  constexpr int64_t kMaxExtent = int64_t{1} << 40;
  size_t sign = text.rfind('=');
  std::optional<Bounds> bounds = parseBounds(text.substr(sign + 1));
  if (sign == 0 || sign == Text::npos || !bounds)
    return std::nullopt;
  if (std::max({bounds->min, bounds->max, bounds->multiple}) > kMaxExtent)
    refuse("'", text, "' is past the limit of 2^40");
  if (bounds->multiple == 0 || bounds->aligned().min > bounds->aligned().max)
    refuse("no extent lies within '", text, "'");
  auto entry = dimensions.emplace(text.substr(0, sign), *bounds).first;
  if (entry->second != *bounds)
    refuse("two ranges are given for '", entry->first, "'");
  return entry->first;
}

static std::optional<ShapeOptions::Axis> parseAxis(Text text,
                                                   Dimensions &dimensions) {
  if (text.find('=') != Text::npos)
    return addDimension(text, dimensions);
  if (!text.empty() &&
      (std::isalpha(static_cast<unsigned char>(text[0])) || text[0] == '_'))
    return std::string(text);
  return parseNumber(text);
}

static bool parse(Text text, ShapeOptions &options) {
  // The name of an input may hold colons of its own.
  size_t colon = text.rfind(':');
  if (colon == Text::npos)
    return std::ranges::all_of(split(text, ","), [&](Text entry) {
      return addDimension(entry, options.dimensions).has_value();
    });

  Text name = text.substr(0, colon), list = text.substr(colon + 1);
  bool isPlain = list.find_first_not_of("0123456789x") == Text::npos &&
                 !list.starts_with('x');
  std::vector<ShapeOptions::Axis> axes;
  for (Text entry :
       list.empty() ? std::vector<Text>() : split(list, isPlain ? "x" : ",")) {
    std::optional<ShapeOptions::Axis> axis =
        parseAxis(entry, options.dimensions);
    if (!axis)
      return false;
    axes.push_back(std::move(*axis));
  }
  if (!options.inputs.emplace(name, std::move(axes)).second)
    refuse("two shapes are given for '", name, "'");
  return true;
}

std::optional<std::string> ShapeOptions::add(Text text) try {
  if (parse(text, *this))
    return std::nullopt;
  return join(
      "a shape is written as name:1x3x224x224, as "
      "name:N=1..64,3,H=32..512/16,W=32..512/16 or as batch=1..64, not '",
      text, "'");
} catch (const Refusal &refusal) {
  return refusal.reason;
}
