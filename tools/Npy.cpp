//===- Npy.cpp - NumPy's .npy files ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Npy.h"
#include "Tool.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"

using namespace llvm;
using namespace warpfold;
using namespace warpfold::tool;

static constexpr StringLiteral kMagic = "\x93NUMPY";

/// NumPy's name for each type, after the character for the byte order.
static constexpr std::pair<StringLiteral, DLDataType> kTypes[] = {
    {"f2", {kDLFloat, 16, 1}}, {"V2", {kDLBfloat, 16, 1}},
    {"f4", {kDLFloat, 32, 1}}, {"f8", {kDLFloat, 64, 1}},
    {"b1", {kBoolCode, 8, 1}}, {"i1", {kDLInt, 8, 1}},
    {"i2", {kDLInt, 16, 1}},   {"i4", {kDLInt, 32, 1}},
    {"i8", {kDLInt, 64, 1}},   {"u1", {kDLUInt, 8, 1}},
    {"u2", {kDLUInt, 16, 1}}};

Array tool::readNpy(StringRef path) {
  std::unique_ptr<MemoryBuffer> file = readFile(path);
  StringRef bytes = file->getBuffer();
  if (!bytes.consume_front(kMagic))
    fail(path + " is not a .npy file" +
         (bytes.starts_with("PK")
              ? " but an archive; save one array with numpy.save"
              : ""));

  DataExtractor extractor(bytes, /*IsLittleEndian=*/true, /*AddressSize=*/0);
  DataExtractor::Cursor cursor(0);
  unsigned version = extractor.getU8(cursor);
  extractor.skip(cursor, 1);
  uint64_t length = extractor.getUnsigned(cursor, version == 1 ? 2 : 4);
  StringRef header = extractor.getBytes(cursor, length);
  if (errorToBool(cursor.takeError()))
    fail(path + " is cut short inside its header");
  if (version < 1 || version > 3)
    fail(path + " has .npy version " + Twine(version) + ", expected 1 to 3");
  bytes = bytes.drop_front(cursor.tell());

  // The header is a Python dictionary.
  auto getField = [&](StringRef key, StringRef pattern) {
    SmallVector<StringRef> groups;
    if (!Regex(("['\"]" + key + "['\"] *: *" + pattern).str())
             .match(header, &groups))
      fail(path + " has no valid '" + key + "' in its header");
    return groups[1];
  };
  StringRef descr = getField("descr", "(['\"][^'\"]*|\\[)");
  if (descr == "[")
    fail(path + " holds records; save one field of them");
  descr = descr.drop_front();
  const auto *type = find_if(
      kTypes, [&](auto &type) { return type.first == descr.ltrim("<>|="); });
  if (type == std::end(kTypes))
    fail(path + " has NumPy type '" + descr + "', which Warpfold lacks");
  DLDataType dtype = type->second;

  SmallVector<StringRef> extents;
  SplitString(getField("shape", "\\(([0-9L, ]*)\\)"), extents, "L, ");
  std::vector<int64_t> shape;
  for (StringRef extent : extents)
    if (extent.getAsInteger(10, shape.emplace_back()))
      fail(path + " has an impossible shape");
  std::optional<int64_t> size = countBytes(dtype, shape);
  if (!size)
    fail(path + " has an impossible shape");
  if (std::ssize(bytes) < *size)
    fail(formatv("{0} is cut short: it has {1} of {2} bytes of elements", path,
                 bytes.size(), *size));

  bool isFortran = getField("fortran_order", "(True|False)") == "True";
  Array array(dtype, shape,
              isFortran ? Array::Order::ColumnMajor : Array::Order::RowMajor);
  MutableArrayRef<char> elements = array.getBytes();
  copy(bytes.take_front(*size), elements.begin());
  if (descr.starts_with(">"))
    for (char *at = elements.begin(); at != elements.end();
         at += dtype.bits / 8)
      std::reverse(at, at + dtype.bits / 8);
  if (dtype.code == kBoolCode)
    for (char &element : elements)
      element = element != 0;
  return array;
}

std::string tool::getNpyHeader(const DLTensor &tensor) {
  const auto *type = find_if(kTypes, [&](auto &type) {
    return type.second.code == tensor.dtype.code &&
           type.second.bits == tensor.dtype.bits;
  });
  std::string fields = formatv(
      "{{'descr': '{0}{1}', 'fortran_order': False, 'shape': ({2}{3}), }",
      tensor.dtype.bits == 8 ? '|' : '<', type->first,
      make_range(tensor.shape, tensor.shape + tensor.ndim),
      tensor.ndim == 1 ? "," : "");

  // The elements start on a multiple of 64 bytes.
  size_t prefix = kMagic.size() + 4;
  size_t length = alignTo(prefix + fields.size() + 1, 64) - prefix;
  fields.resize(length - 1, ' ');
  std::string versionAndLength{1, 0, static_cast<char>(length),
                               static_cast<char>(length >> 8)};
  return kMagic.str() + versionAndLength + fields + '\n';
}
