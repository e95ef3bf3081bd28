#include "src/provider/graphs.hpp"

#include "src/onnx/context.hpp"
#include "src/onnx/functions.hpp"

#include <algorithm>

namespace ingot::provider {
namespace {

/// Up to FP4, ONNX Runtime numbers the types as ONNX does.
std::int64_t onnx_number_of(ONNXTensorElementDataType type) {
    return type <= ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 ? type : 0;
}

std::vector<Ort::ConstValueInfo> present(std::vector<Ort::ConstValueInfo> values) {
    std::erase_if(values, [](Ort::ConstValueInfo value) { return value == nullptr; });
    return values;
}

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
    std::vector<std::string> names;
    for (const Ort::ConstValueInfo value : values)
        names.push_back(value != nullptr ? value.GetName() : "");
    return names;
}

void describe(onnx::graph_input& value, Ort::ConstTypeInfo type) {
    const ONNXType kind = type != nullptr ? type.GetONNXType() : ONNX_TYPE_UNKNOWN;
    if (kind == ONNX_TYPE_OPTIONAL && !value.sequence) {
        value.optional = true;
        describe(value, type.GetOptionalTypeInfo().GetOptionalElementType().GetConst());
    } else if (kind == ONNX_TYPE_SEQUENCE && !value.sequence) {
        value.sequence = true;
        describe(value, type.GetSequenceTypeInfo().GetSequenceElementType().GetConst());
    } else if (kind == ONNX_TYPE_TENSOR) {
        const Ort::ConstTensorTypeAndShapeInfo tensor = type.GetTensorTypeAndShapeInfo();
        value.type = onnx_number_of(tensor.GetElementType());
        if (!tensor.HasShape())
            return;
        const std::vector<const char*> names = tensor.GetSymbolicDimensions();
        value.dims.emplace();
        for (const std::int64_t size : tensor.GetShape())
            value.dims->push_back({size >= 0 ? std::optional{size} : std::nullopt, names.at(value.dims->size())});
    }
}

onnx::graph_input declared(Ort::ConstValueInfo value) {
    onnx::graph_input result{value.GetName()};
    describe(result, value.TypeInfo());
    return result;
}

argument view_of(Ort::ConstValue tensor) {
    const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
    const shape s{element_type_of(info.GetElementType()), info.GetShape()};
    return onnx::view_raw_data(s, {static_cast<const char*>(tensor.GetTensorRawData()), tensor.GetTensorSizeInBytes()});
}

/// A tensor that Ingot cannot hold refuses only the node that reads it.
onnx::lazy_tensor copy_of(Ort::ConstValue tensor) {
    try {
        return [held = literal{view_of(tensor).copy()}] { return held; };
    } catch (const onnx::unsupported& cause) {
        return [cause]() -> literal { throw cause; };
    }
}

template <class T>
T one_of(Ort::ConstOpAttr attribute) {
    T content{};
    Ort::ThrowOnError(attribute.GetValue(content));
    return content;
}

template <class T>
std::vector<T> list_of(Ort::ConstOpAttr attribute) {
    std::vector<T> items;
    Ort::ThrowOnError(attribute.GetValueArray(items));
    return items;
}

onnx::attribute_value content_of(Ort::ConstOpAttr attribute) {
    OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
    if (!Ort::Status{Ort::GetApi().OpAttr_GetType(attribute, &type)}.IsOK())
        return {};
    switch (type) {
    case ORT_OP_ATTR_INT:
        return one_of<std::int64_t>(attribute);
    case ORT_OP_ATTR_INTS:
        return list_of<std::int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT:
        return double{one_of<float>(attribute)};
    case ORT_OP_ATTR_FLOATS: {
        const std::vector<float> reals = list_of<float>(attribute);
        return std::vector<double>(reals.begin(), reals.end());
    }
    case ORT_OP_ATTR_STRING:
        return one_of<std::string>(attribute);
    case ORT_OP_ATTR_STRINGS: {
        std::string joined;
        for (const std::string& each : list_of<std::string>(attribute))
            joined += each + ' ';
        return joined;
    }
    case ORT_OP_ATTR_TENSOR: {
        Ort::Value tensor;
        Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor));
        return copy_of(tensor.GetConst());
    }
    default:
        return {};
    }
}

class graph_reader {
public:
    explicit graph_reader(constants holding) : holding_(holding) {}

    onnx::graph read(const graph_part& part) const {
        onnx::graph result{.outputs = names_of(part.outputs)};
        for (const Ort::ConstNode node : part.nodes)
            result.nodes.push_back(read(node));
        std::ranges::transform(part.inputs, std::back_inserter(result.inputs), declared);
        std::ranges::transform(part.outputs, std::back_inserter(result.declared_outputs), declared);
        return result;
    }

    void add_constant(onnx::graph& to, Ort::ConstValueInfo value) const {
        onnx::lazy_tensor& slot = to.initializers[value.GetName()];
        if (slot)
            return;
        Ort::ConstValue tensor;
        Ort::ThrowOnError(value.GetInitializer(tensor));
        slot = holding_ == constants::copied ? copy_of(tensor) : [tensor] { return literal{view_of(tensor)}; };
    }

private:
    onnx::graph_node read(Ort::ConstNode node) const {
        onnx::graph_node result{name_of(node), op_of(node), names_of(node.GetInputs()), names_of(node.GetOutputs())};
        for (const Ort::ConstOpAttr attribute : node.GetAttributes())
            result.attributes[attribute.GetName()] = content_of(attribute);
        for (const auto& [name, source] : node.GetSubgraphs()) {
            onnx::graph body = read({source.GetNodes(), source.GetInputs(), source.GetOutputs()});
            for (const Ort::ConstValueInfo constant : source.GetInitializers())
                add_constant(body, constant);
            std::erase_if(body.inputs,
                          [&](const onnx::graph_input& it) { return body.initializers.contains(it.name); });
            result.attributes[name] = std::make_shared<const onnx::graph>(std::move(body));
        }
        return result;
    }

    constants holding_;
};

} // namespace

std::string op_of(Ort::ConstNode node) { return onnx::op_name(node.GetDomain(), node.GetOperatorType(), {}); }

std::string name_of(Ort::ConstNode node) {
    const std::vector<Ort::ConstValueInfo> results = results_of(node);
    return node.GetName().empty() && !results.empty() ? results.front().GetName() : node.GetName();
}

std::vector<Ort::ConstValueInfo> values_read_by(Ort::ConstNode node) {
    std::vector<Ort::ConstValueInfo> values = node.GetInputs();
    std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
    return present(std::move(values));
}

std::vector<Ort::ConstValueInfo> results_of(Ort::ConstNode node) { return present(node.GetOutputs()); }

bool can_pass(Ort::ConstValueInfo value) {
    const onnx::graph_input form = declared(value);
    try {
        return !form.sequence && !form.optional && bit_width_of(onnx::element_type_of(form.type)) >= 8;
    } catch (const onnx::unsupported&) {
        return false;
    }
}

element_type element_type_of(ONNXTensorElementDataType type) { return onnx::element_type_of(onnx_number_of(type)); }

onnx::model as_model(Ort::ConstGraph graph, const graph_part& part, constants holding) {
    const graph_reader reader{holding};
    onnx::model result{reader.read(part)};
    for (const Ort::ConstNode node : part.nodes)
        for (const Ort::ConstValueInfo value : values_read_by(node))
            if (value.IsConstantInitializer())
                reader.add_constant(result, value);
    for (const auto& [domain, version] : graph.GetOperatorSets()) {
        result.imported_opsets.push_back({onnx::is_default_domain(domain) ? "" : domain, version});
        if (onnx::is_default_domain(domain))
            result.opset = version;
    }
    // ONNX Runtime has inlined the functions. This notes what the subgraphs capture.
    result.nodes = onnx::inline_functions(std::move(result.nodes), {});
    return result;
}

} // namespace ingot::provider
