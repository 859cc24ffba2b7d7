//===- Nesting.cpp - How deep MLIR text nests -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Nesting.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;
using namespace mlir;

static bool isInName(char c) {
  return isAlnum(c) || c == '_' || c == '.' || c == '$';
}

/// Weights are strings of many megabytes, so this does not look at each byte.
static size_t measureString(StringRef text) {
  for (size_t end = 0; (end = text.find('"', end + 1)) != StringRef::npos;) {
    size_t backslashes = end - text.take_front(end).rtrim('\\').size();
    if (backslashes % 2 == 0)
      return end + 1;
  }
  return text.size();
}

/// Returns the length of the comment, string, name or mark that starts `text`.
static size_t measureToken(StringRef text) {
  if (text.starts_with("//"))
    return text.find_first_of("\n\r");
  if (text.starts_with("->"))
    return 2;
  char first = text.front();
  if (first == '"')
    return measureString(text);
  if (StringRef("#!%^").contains(first))
    return text.find_if([](char c) { return !isInName(c) && c != '-'; }, 1);
  // A number ends where a keyword starts.
  if (isDigit(first))
    return text.find_if_not(isDigit);
  return isInName(first) ? text.find_if_not(isInName) : 1;
}

namespace {
/// The brackets that are open, and the operators of the expression in each.
class Levels {
public:
  size_t getDepth() const { return marks.size(); }

  void add(StringRef token) {
    if (is_contained({"(", "[", "{", "<"}, token)) {
      marks.push_back(token.front());
    } else if (is_contained({"+", "-", "*", "floordiv", "ceildiv", "mod"},
                            token)) {
      marks.push_back('+');
    } else if (is_contained({",", ":", "="}, token)) {
      dropAll("+");
    } else if (token == ">") {
      // Otherwise it is a comparison.
      dropAll("+");
      if (!marks.empty() && marks.back() == '<')
        marks.pop_back();
    } else if (is_contained({")", "]", "}"}, token)) {
      dropAll("+<");
      if (!marks.empty())
        marks.pop_back();
    }
  }

private:
  void dropAll(StringRef kinds) {
    marks.resize(StringRef(marks).rtrim(kinds).size());
  }

  std::string marks;
};
} // namespace

const char *wf::findExcessNesting(StringRef text) {
  Levels levels;
  StringMap<size_t> aliasDepths;
  // An alias is given the greatest depth between its definition and the next.
  StringRef alias;
  size_t deepest = 0;
  while (!(text = text.ltrim()).empty()) {
    StringRef token = text.take_front(measureToken(text));
    text = text.drop_front(token.size());
    levels.add(token);
    size_t depth = levels.getDepth();
    if (token.front() == '#' || token.front() == '!') {
      if (depth == 0 && text.ltrim().starts_with("=")) {
        aliasDepths[std::exchange(alias, token)] = std::exchange(deepest, 0);
        continue;
      }
      depth += aliasDepths.lookup(token);
    }
    if (depth > kMaxNesting)
      return token.data();
    deepest = std::max(deepest, depth);
  }
  return nullptr;
}
