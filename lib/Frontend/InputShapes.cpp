//===- InputShapes.cpp - The shapes of a model's inputs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frontend/InputShapes.h"

#include "Frontend/Errors.h"

#include <algorithm>
#include <set>

using namespace warpfold;
using namespace warpfold::onnx;

static std::string describe(const std::vector<Dimension> &shape) {
  std::string text;
  for (const auto &[value, symbol] : shape) {
    text += text.empty() ? "" : ", ";
    text += value >= 0 ? join(value) : join(symbol.empty() ? "?" : symbol);
  }
  return "[" + text + "]";
}

template <typename Names>
static std::string quote(const Names &names) {
  std::string text;
  for (Name name : names)
    text += join(text.empty() ? "'" : ", '", name, "'");
  return text.empty() ? "none" : text;
}

int64_t InputShapes::getDimension(Name name) {
  auto entry = options.dimensions.find(name);
  if (entry == options.dimensions.end())
    refuseModel("the dimension '", name, "' needs a range, as in ", name,
                "=1..64");
  auto [extent, isNew] = named.emplace(entry->first, entry->second.min);
  if (!isNew || entry->second.min == entry->second.max)
    return extent->second;
  auto [min, max, multiple] = entry->second.aligned();
  extent->second = graph.addSymbol(join(name), min, max, multiple);
  if (!WF_IS_SYMBOLIC(extent->second))
    refuseModel(graph.getDiagnostics().back().message);
  legend += join(numSymbols ? ", s" : "s", numSymbols, " is ", name,
                 multiple == 1 ? "" : join(" / ", multiple));
  ++numSymbols;
  return extent->second;
}

void InputShapes::bindGiven(const ValueInfoProto &input,
                            const std::vector<ShapeOptions::Axis> &axes) {
  Shape &shape = given[input.name];
  for (const ShapeOptions::Axis &axis : axes) {
    const auto *name = std::get_if<std::string>(&axis);
    shape.push_back(name ? getDimension(*name) : std::get<int64_t>(axis));
  }
  if (!input.shape)
    return;
  if (!std::ranges::equal(*input.shape, shape,
                          [](const Dimension &own, int64_t extent) {
                            return own.value < 0 || own.value == extent;
                          }))
    refuseModel("input '", input.name, "' is ", describe(*input.shape),
                ", so it cannot have the shape ", shape);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (Name symbol = (*input.shape)[axis].symbol; !symbol.empty())
      declared.try_emplace(symbol, shape[axis]);
}

void InputShapes::bind(const std::vector<const ValueInfoProto *> &inputs) {
  std::vector<Name> names;
  for (const ValueInfoProto *input : inputs)
    names.push_back(input->name);
  for (const auto &[name, axes] : options.inputs) {
    auto input = std::ranges::find(inputs, Name(name), &ValueInfoProto::name);
    if (input == inputs.end())
      refuseModel("a shape is given for '", name,
                  "', but the inputs are: ", quote(names));
    bindGiven(**input, axes);
  }

  std::set<Name> open;
  for (const ValueInfoProto *input : inputs) {
    if (!input->shape || given.contains(input->name))
      continue;
    for (const auto &[value, symbol] : *input->shape) {
      if (value >= 0 || symbol.empty())
        continue;
      open.insert(symbol);
      if (options.dimensions.contains(symbol))
        declared[symbol] = getDimension(symbol);
    }
  }
  for (const auto &[name, bounds] : options.dimensions)
    if (!named.contains(name))
      refuseModel("a range is given for '", name,
                  "', but the dimensions that the inputs leave open are: ",
                  quote(open));
}

Shape InputShapes::get(const ValueInfoProto &value) const {
  if (auto found = given.find(value.name); found != given.end())
    return found->second;
  if (!value.shape)
    refuse("it has no shape, so give one with the shape option");
  Shape shape;
  std::string fixed, bounded;
  for (const auto &[extent, symbol] : *value.shape) {
    auto bound = declared.find(symbol);
    bool isOpen = extent < 0 && bound == declared.end();
    shape.push_back(isOpen ? -1 : extent < 0 ? bound->second : extent);
    fixed +=
        join(fixed.empty() ? ":" : "x", shape.back() < 0 ? 1 : shape.back());
    if (isOpen && !symbol.empty())
      bounded += join(bounded.empty() ? ", or bounded, as by --shape=" : ",",
                      symbol, "=1..64");
  }
  if (std::ranges::count(shape, -1))
    refuse("its shape ", describe(*value.shape),
           " must be fixed, as by --shape=", value.name, fixed, bounded);
  return shape;
}
