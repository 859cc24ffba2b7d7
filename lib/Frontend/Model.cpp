//===- Model.cpp - The messages of an ONNX file ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frontend/Model.h"

#include "Frontend/Errors.h"
#include "Frontend/Weights.h"

#include <protozero/pbf_reader.hpp>
#include <utility>

using namespace warpfold;
using namespace warpfold::onnx;
using protozero::pbf_wire_type;
using Reader = protozero::pbf_reader;

// Each `read` takes one occurrence of a field, and throws if it has another
// wire type. The numbers are those of onnx.proto.

static void expect(const Reader &reader, pbf_wire_type type) {
  if (reader.wire_type() != type)
    throw protozero::unknown_pbf_wire_type_exception();
}

static void read(Reader &reader, int64_t &number) {
  expect(reader, pbf_wire_type::varint);
  number = reader.get_int64();
}

static void read(Reader &reader, float &number) {
  expect(reader, pbf_wire_type::fixed32);
  number = reader.get_float();
}

static void read(Reader &reader, double &number) {
  expect(reader, pbf_wire_type::fixed64);
  number = reader.get_double();
}

static void read(Reader &reader, std::string_view &text) {
  expect(reader, pbf_wire_type::length_delimited);
  protozero::data_view view = reader.get_view();
  text = {view.data(), view.size()};
}

static void readDomain(Reader &reader, Name &domain) {
  read(reader, domain);
  if (domain == "ai.onnx")
    domain = "";
}

/// Reads numbers, packed or not.
template <typename T>
static void read(Reader &reader, std::vector<T> &list) {
  auto append = [&](auto range) {
    list.insert(list.end(), range.begin(), range.end());
  };
  if (reader.wire_type() != pbf_wire_type::length_delimited)
    read(reader, list.emplace_back());
  else if constexpr (std::is_same_v<T, float>)
    append(reader.get_packed_float());
  else if constexpr (std::is_same_v<T, double>)
    append(reader.get_packed_double());
  else
    for (int64_t number : reader.get_packed_int64())
      list.push_back(number);
}

/// One packed list is as good as raw data, and so needs no copy.
template <typename T>
static void readReals(Reader &reader, TensorProto &tensor) {
  if (reader.wire_type() == pbf_wire_type::length_delimited && !tensor.rawData && tensor.reals.empty())
    return read(reader, tensor.rawData.emplace());
  std::vector<T> list;
  read(reader, list);
  tensor.reals += std::exchange(tensor.rawData, std::nullopt).value_or("");
  tensor.reals.append(reinterpret_cast<const char *>(list.data()), list.size() * sizeof(T));
}

/// `readField` may leave a field alone.
template <typename ReadField>
static void readFields(std::string_view bytes, ReadField readField) {
  for (Reader fields(bytes.data(), bytes.size()); fields.next();) {
    Reader field = fields;
    fields.skip();
    readField(field);
  }
}

template <typename ReadField>
static void readFields(Reader &reader, ReadField readField) {
  std::string_view bytes;
  read(reader, bytes);
  readFields(bytes, readField);
}

static void read(Reader &reader, TensorProto &tensor) {
  readFields(reader, [&](Reader &field) {
    switch (field.tag()) {
    case 1:
      return read(field, tensor.dims);
    case 2:
      return read(field, tensor.dataType);
    case 4:
      return readReals<float>(field, tensor);
    case 5:
    case 7:
      return read(field, tensor.integers);
    case 8:
      return read(field, tensor.name);
    case 9:
      return read(field, tensor.rawData.emplace());
    case 10:
      return readReals<double>(field, tensor);
    case 13: {
      std::string_view key, value;
      readFields(field, [&](Reader &entry) {
        if (entry.tag() <= 2)
          read(entry, entry.tag() == 1 ? key : value);
      });
      tensor.externalData[key] = value;
      return;
    }
    case 14: {
      int64_t location = 0;
      read(field, location);
      tensor.isExternal = location == 1;
    }
    }
  });
}

static void readSparse(Reader &reader, TensorProto &tensor) {
  tensor.sparseParts.resize(2);
  readFields(reader, [&](Reader &field) {
    if (field.tag() <= 2)
      read(field, tensor.sparseParts[field.tag() - 1]);
    else if (field.tag() == 3)
      read(field, tensor.dims);
  });
  tensor.name = tensor.sparseParts[0].name;
  tensor.dataType = tensor.sparseParts[0].dataType;
}

static void read(Reader &reader, AttributeProto &attribute) {
  readFields(reader, [&](Reader &field) {
    switch (field.tag()) {
    case 1:
      return read(field, attribute.name);
    case 2:
      return read(field, attribute.real);
    case 3:
      return read(field, attribute.integer);
    case 4:
      return read(field, attribute.text);
    case 5:
      return read(field, attribute.tensors.emplace_back());
    case 7:
      return read(field, attribute.reals);
    case 8:
      return read(field, attribute.integers);
    case 20:
      return read(field, attribute.type);
    case 21:
      return read(field, attribute.reference);
    case 22:
      return readSparse(field, attribute.tensors.emplace_back());
    }
  });
}

static void read(Reader &reader, NodeProto &node) {
  readFields(reader, [&](Reader &field) {
    switch (field.tag()) {
    case 1:
      return read(field, node.inputs.emplace_back());
    case 2:
      return read(field, node.outputs.emplace_back());
    case 3:
      return read(field, node.name);
    case 4:
      return read(field, node.opType);
    case 5:
      return read(field, node.attributes.emplace_back());
    case 7:
      return readDomain(field, node.domain);
    case 8:
      return read(field, node.overload);
    }
  });
}

static void read(Reader &reader, Dimension &dimension) {
  readFields(reader, [&](Reader &field) {
    if (field.tag() == 1)
      read(field, dimension.value);
    else if (field.tag() == 2)
      read(field, dimension.symbol);
  });
}

static void readTensorType(Reader &reader, ValueInfoProto &value) {
  readFields(reader, [&](Reader &field) {
    if (field.tag() == 1)
      read(field, value.dataType);
    if (field.tag() != 2)
      return;
    readFields(field, [&shape = value.shape.emplace()](Reader &axis) {
      if (axis.tag() == 1)
        read(axis, shape.emplace_back());
    });
  });
}

static void read(Reader &reader, ValueInfoProto &value) {
  readFields(reader, [&](Reader &field) {
    if (field.tag() == 1)
      read(field, value.name);
    if (field.tag() != 2)
      return;
    readFields(field, [&](Reader &type) {
      if (type.tag() == 1)
        readTensorType(type, value);
    });
  });
}

static void read(Reader &reader, Opsets &opsets) {
  Name domain;
  int64_t version = 0;
  readFields(reader, [&](Reader &field) {
    if (field.tag() == 1)
      readDomain(field, domain);
    else if (field.tag() == 2)
      read(field, version);
  });
  opsets[domain] = std::max(opsets[domain], version);
}

static void readNode(Reader &reader, std::vector<NodeProto> &nodes) {
  if (std::ssize(nodes) == kMaxNodes)
    refuseModel("the model is past the limit of ", kMaxNodes, " nodes");
  read(reader, nodes.emplace_back());
}

static void read(Reader &reader, FunctionProto &function) {
  readFields(reader, [&](Reader &field) {
    switch (field.tag()) {
    case 1:
      return read(field, function.name);
    case 4:
      return read(field, function.inputs.emplace_back());
    case 5:
      return read(field, function.outputs.emplace_back());
    case 7:
      return readNode(field, function.nodes);
    case 9:
      return read(field, function.opsets);
    case 10:
      return readDomain(field, function.domain);
    case 11:
      return read(field, function.defaults.emplace_back());
    case 13:
      return read(field, function.overload);
    }
  });
}

static void read(Reader &reader, GraphProto &graph) {
  readFields(reader, [&](Reader &field) {
    switch (field.tag()) {
    case 1:
      return readNode(field, graph.nodes);
    case 5:
      return read(field, graph.initializers.emplace_back());
    case 11:
      return read(field, graph.inputs.emplace_back());
    case 12:
      return read(field, graph.outputs.emplace_back());
    case 13:
      return read(field, graph.valueInfo.emplace_back());
    case 15:
      return readSparse(field, graph.initializers.emplace_back());
    }
  });
}

ModelProto onnx::decodeModel(std::string_view bytes) {
  // It is also that of protobuf, so no exporter writes more.
  if (bytes.size() > size_t{1} << 31)
    refuseModel("the file is past the limit of 2 GiB");
  if (bytes.starts_with("version https://git-lfs"))
    refuseModel("this is a Git LFS pointer, not the model that it stands for");
  ModelProto model;
  try {
    readFields(bytes, [&](Reader &field) {
      if (field.tag() == 7)
        read(field, model.graph);
      else if (field.tag() == 8)
        read(field, model.opsets);
      else if (field.tag() == 25)
        read(field, model.functions.emplace_back());
    });
  } catch (const protozero::exception &) {
    refuseModel("this is not an ONNX model, or it is damaged or cut short");
  }
  if (model.graph.outputs.empty())
    refuseModel("this is not an ONNX model, or its graph has no output");
  if (model.opsets.empty())
    refuseModel("the model names no opset, so it may be cut short");
  checkWeightSizes(model);
  return model;
}
