#include "src/onnx/model.hpp"

#include "src/base/pages.hpp"
#include "src/onnx/context.hpp"
#include "src/onnx/functions.hpp"
#include "src/onnx/message.hpp"
#include "src/onnx/sparse.hpp"

#include <ingot_onnx.pb.h>

#include <array>
#include <bit>
#include <charconv>

namespace ingot::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are used in the byte order of the file");

struct onnx_type {
    std::string_view name;
    std::optional<element_type> type;
};

/// By ONNX's numbers.
constexpr auto onnx_types = std::to_array<onnx_type>({
    {"undefined"},
    {"float", float_type},
    {"uint8", uint8_type},
    {"int8", int8_type},
    {"uint16", uint16_type},
    {"int16", int16_type},
    {"int32", int32_type},
    {"int64", int64_type},
    {"string"},
    {"bool", bool_type},
    {"float16", half_type},
    {"double", double_type},
    {"uint32", uint32_type},
    {"uint64", uint64_type},
    {"complex64"},
    {"complex128"},
    {"bfloat16", bf16_type},
    {"float8e4m3fn", fp8e4m3fn_type},
    {"float8e4m3fnuz", fp8e4m3fnuz_type},
    {"float8e5m2", fp8e5m2_type},
    {"float8e5m2fnuz", fp8e5m2fnuz_type},
    {"uint4", uint4_type},
    {"int4", int4_type},
    {"float4e2m1", fp4e2m1_type},
    {"float8e8m0", fp8e8m0_type},
    {"uint2", uint2_type},
    {"int2", int2_type},
    {"float6e2m3", fp6e2m3_type},
    {"float6e3m2", fp6e3m2_type},
});

std::size_t byte_count(const shape& s) {
    return static_cast<std::size_t>((s.element_count() * size_of(s.type())).constant());
}

/// Uses the bytes where they are, unless the elements would be misaligned there.
argument view_of(const shape& s, std::string_view bytes, std::shared_ptr<const void> owner) {
    if (bytes.size() != byte_count(s))
        fail("it has ", bytes.size(), " bytes of data, but ", s, " takes ", byte_count(s));
    // Kernels take a bool to be 0 or 1.
    if (s.type() == bool_type)
        return argument::from_values(s, std::vector<bool>(bytes.begin(), bytes.end()));
    if (!bytes.empty() && reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(s.type()) == 0)
        return {s, const_cast<char*>(bytes.data()), std::move(owner)};
    argument copy{s};
    std::copy_n(bytes.data(), bytes.size(), copy.data());
    return copy;
}

argument view_of(const shape& s, const argument& bytes) {
    return view_of(s, {bytes.data(), bytes.get_shape().bytes()}, bytes.owner());
}

std::string location_of(const proto::Tensor& tensor) {
    const auto found = std::ranges::find(tensor.external_data(), "location", &proto::Entry::key);
    return found == tensor.external_data().end() ? "" : found->value();
}

std::size_t number_in(const proto::Entry& entry) {
    const std::string& text = entry.value();
    std::size_t number = 0;
    const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (status != std::errc{} || end != text.data() + text.size())
        fail("the ", entry.key(), " of its external data is '", text, "', which is not a size");
    return number;
}

argument external_values(const proto::Tensor& tensor, const shape& s, external_files& files) {
    std::size_t offset = 0;
    std::size_t length = byte_count(s);
    for (const proto::Entry& entry : tensor.external_data()) {
        if (entry.key() == "offset")
            offset = number_in(entry);
        else if (entry.key() == "length")
            length = number_in(entry);
    }
    return view_of(s, files.read(location_of(tensor), offset, length));
}

/// Each item of the list holds one element in its low bytes.
template <class List>
argument listed_values(const List& list, const shape& s) {
    if (s.element_count() != list.size())
        fail("it has ", list.size(), " values, but ", s, " takes ", s.element_count());
    const auto bytes = std::make_shared<std::string>();
    bytes->reserve(s.bytes());
    for (const auto& item : list)
        bytes->append(reinterpret_cast<const char*>(&item), size_of(s.type()));
    return view_of(s, *bytes, bytes);
}

/// Takes the data out of `tensor`, so that weights are held once.
argument take_elements(proto::Tensor& tensor, const shape& s, external_files& files) {
    if (tensor.is_external())
        return external_values(tensor, s, files);
    if (tensor.has_raw())
        return view_of(s, move_to_pages(std::move(*tensor.mutable_raw())));
    switch (s.type()) {
    case float_type:
        return listed_values(tensor.floats(), s);
    case double_type:
        return listed_values(tensor.doubles(), s);
    case int64_type:
        return listed_values(tensor.int64s(), s);
    case uint32_type:
    case uint64_type:
        return listed_values(tensor.uint64s(), s);
    default:
        return listed_values(tensor.int32s(), s);
    }
}

shape stream_for(const shape& s) { return {uint8_type, {ceil_div(s.element_count() * bit_width_of(s.type()), 8)}}; }

/// A file has the codes of fewer than 8 bits as one stream, the lowest bits first.
argument unpacked(const shape& s, const argument& stream) {
    const int bits = bit_width_of(s.type());
    const auto* next = reinterpret_cast<const std::uint8_t*>(stream.data());
    argument codes{s};
    unsigned held = 0;
    int held_bits = 0;
    for (char& code : std::span{codes.data(), s.elements()}) {
        if (held_bits < bits) {
            held |= unsigned{*next++} << held_bits;
            held_bits += 8;
        }
        code = static_cast<char>(held & ((1U << bits) - 1));
        held >>= bits;
        held_bits -= bits;
    }
    return codes;
}

/// Only a list of FP6 has one code to an item.
argument take_values(proto::Tensor& tensor, external_files& files) {
    const shape s{element_type_of(tensor.type()),
                  std::vector<std::int64_t>(tensor.dims().begin(), tensor.dims().end())};
    const int bits = bit_width_of(s.type());
    if (bits >= 8 || (bits == 6 && !tensor.has_raw() && !tensor.is_external()))
        return take_elements(tensor, s, files);
    return unpacked(s, take_elements(tensor, stream_for(s), files));
}

/// A tensor that cannot be read refuses the model, also if only a branch has it.
literal decoded(const std::string& name, const std::function<argument()>& decode) {
    try {
        return literal{decode()};
    } catch (const out_of_memory&) {
        throw;
    } catch (const error& cause) {
        refuse("tensor '", name, "': ", cause.what());
    }
}

lazy_tensor take_tensor(proto::Tensor& tensor, const std::shared_ptr<external_files>& files) {
    const std::optional<std::string> location =
        tensor.is_external() ? std::optional{location_of(tensor)} : std::nullopt;
    const auto state = std::make_shared<std::variant<proto::Tensor, literal>>(std::move(tensor));
    const auto decode = std::make_shared<lazy_tensor>([state, files] {
        if (auto* encoded = std::get_if<proto::Tensor>(state.get()))
            *state = decoded(encoded->name(), [&] { return take_values(*encoded, *files); });
        return std::get<literal>(*state);
    });
    if (location)
        files->add_tensor(*location, decode);
    return [decode] { return (*decode)(); };
}

graph_input declared(const std::string& name, const proto::Type& whole) {
    const proto::Type& value = whole.has_maybe() ? whole.maybe().item() : whole;
    const proto::TensorType& tensor = (value.has_sequence() ? value.sequence().item() : value).tensor();
    graph_input input{
        .name = name, .type = tensor.type(), .sequence = value.has_sequence(), .optional = whole.has_maybe()};
    if (!tensor.has_shape())
        return input;
    input.dims.emplace();
    for (const proto::Dimension& dim : tensor.shape().dims()) {
        const bool fixed = dim.has_size() && dim.size() >= 0;
        input.dims->push_back({fixed ? std::optional{dim.size()} : std::nullopt, dim.name()});
    }
    return input;
}

/// Protobuf refuses messages that nest more than 100 deep, which bounds the recursion.
graph take_graph(proto::Graph& source, const std::shared_ptr<external_files>& files);

lazy_tensor take_sparse_tensor(proto::SparseTensor& tensor, const std::shared_ptr<external_files>& files) {
    const std::string name = tensor.values().name();
    return [name, values = take_tensor(*tensor.mutable_values(), files),
            indices = take_tensor(*tensor.mutable_indices(), files),
            dims = std::vector<std::int64_t>(tensor.dims().begin(), tensor.dims().end())] {
        return decoded(name, [&] { return densified(values().get_argument(), indices().get_argument(), dims); });
    };
}

/// The only lists of strings in numeric ops are of names, so one string with a space after each serves.
std::string joined_texts(const proto::Attribute& attribute) {
    std::string all;
    for (const std::string& each : attribute.texts())
        all += each + ' ';
    return all;
}

attribute_value take_attribute(proto::Attribute& attribute, const std::shared_ptr<external_files>& files) {
    enum kind : std::uint8_t {
        real = 1,
        integer = 2,
        text = 3,
        tensor = 4,
        subgraph = 5,
        reals = 6,
        integers = 7,
        texts = 8,
        sparse_tensor = 11,
        type = 13
    };
    if (!attribute.reference().empty())
        return attribute_reference{attribute.reference()};
    switch (attribute.kind()) {
    case real:
        return double{attribute.real()};
    case integer:
        return attribute.integer();
    case text:
        return attribute.text();
    case tensor:
        return take_tensor(*attribute.mutable_tensor(), files);
    case subgraph:
        return std::make_shared<const graph>(take_graph(*attribute.mutable_graph(), files));
    case type:
        return declared({}, attribute.type());
    case sparse_tensor:
        return take_sparse_tensor(*attribute.mutable_sparse_tensor(), files);
    case texts:
        return joined_texts(attribute);
    case reals:
        return std::vector<double>(attribute.reals().begin(), attribute.reals().end());
    case integers:
        return std::vector<std::int64_t>(attribute.integers().begin(), attribute.integers().end());
    default:
        return {};
    }
}

/// The version of the default domain, or 0.
std::int64_t default_opset(const google::protobuf::RepeatedPtrField<proto::OperatorSet>& sets) {
    std::int64_t version = 0;
    for (const proto::OperatorSet& set : sets)
        if (is_default_domain(set.domain()))
            version = set.version();
    return version;
}

void add_opsets(const google::protobuf::RepeatedPtrField<proto::OperatorSet>& sets, const std::string& function,
                model& to) {
    for (const proto::OperatorSet& set : sets)
        to.imported_opsets.push_back({is_default_domain(set.domain()) ? "" : set.domain(), set.version(), function});
}

graph_node take_node(proto::Node& node, const std::shared_ptr<external_files>& files) {
    graph_node result{node.name().empty() && node.outputs_size() > 0 ? node.outputs(0) : node.name(),
                      op_name(node.domain(), node.op(), node.overload()),
                      {node.inputs().begin(), node.inputs().end()},
                      {node.outputs().begin(), node.outputs().end()}};
    for (proto::Attribute& attribute : *node.mutable_attributes())
        result.attributes[attribute.name()] = take_attribute(attribute, files);
    return result;
}

local_function take_function(proto::Function& function, const std::shared_ptr<external_files>& files) {
    local_function result{{function.inputs().begin(), function.inputs().end()},
                          {function.outputs().begin(), function.outputs().end()}};
    for (proto::Node& node : *function.mutable_nodes())
        result.nodes.push_back(take_node(node, files));
    for (proto::Attribute& attribute : *function.mutable_defaults())
        result.defaults[attribute.name()] = take_attribute(attribute, files);
    return result;
}

graph take_graph(proto::Graph& source, const std::shared_ptr<external_files>& files) {
    graph result;
    for (proto::Node& node : *source.mutable_nodes())
        result.nodes.push_back(take_node(node, files));
    for (proto::Tensor& tensor : *source.mutable_initializers()) {
        lazy_tensor& slot = result.initializers[tensor.name()];
        slot = take_tensor(tensor, files);
    }
    for (proto::SparseTensor& tensor : *source.mutable_sparse_initializers()) {
        lazy_tensor& slot = result.initializers[tensor.values().name()];
        slot = take_sparse_tensor(tensor, files);
    }
    for (const proto::Value& input : source.inputs())
        if (!result.initializers.contains(input.name()))
            result.inputs.push_back(declared(input.name(), input.type()));
    for (const proto::Value& output : source.outputs()) {
        result.outputs.push_back(output.name());
        result.declared_outputs.push_back(declared(output.name(), output.type()));
    }
    return result;
}

} // namespace

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string op_name(const std::string& domain, const std::string& name, const std::string& overload) {
    return (is_default_domain(domain) ? name : domain + "." + name) + (overload.empty() ? "" : ":" + overload);
}

model decode_model(const byte_source& source, const std::shared_ptr<external_files>& files) {
    proto::Model file;
    parse_message(file, source, "model");
    // Writers put the operator sets after the graph, so a file that is cut between the two still parses.
    if (!file.has_graph() || file.operator_sets().empty())
        refuse_message(source, "model");

    model result{take_graph(*file.mutable_graph(), files)};
    result.opset = default_opset(file.operator_sets());
    add_opsets(file.operator_sets(), {}, result);
    function_map functions;
    for (proto::Function& each : *file.mutable_functions()) {
        // ONNX requires that a function's ops mean the same in its own opset and in the model's.
        if (result.opset == 0)
            result.opset = default_opset(each.operator_sets());
        const std::string name = op_name(each.domain(), each.name(), each.overload());
        add_opsets(each.operator_sets(), name, result);
        functions[name] = take_function(each, files);
    }
    for (const proto::Entry& entry : file.metadata())
        result.metadata[entry.key()] = entry.value();
    result.nodes = inline_functions(std::move(result.nodes), functions);
    return result;
}

literal decode_tensor(const byte_source& source, const std::shared_ptr<external_files>& files) {
    proto::Tensor tensor;
    parse_message(tensor, source, "tensor");
    return take_tensor(tensor, files)();
}

argument view_raw_data(const shape& s, std::string_view bytes) {
    return bit_width_of(s.type()) >= 8 ? view_of(s, bytes, nullptr)
                                       : unpacked(s, view_of(stream_for(s), bytes, nullptr));
}

element_type element_type_of(std::int64_t number) {
    if (number < 0 || number >= std::ssize(onnx_types))
        refuse("the element type number ", number, " is not supported");
    const onnx_type& known = onnx_types.at(static_cast<std::size_t>(number));
    if (!known.type)
        refuse("the element type ", known.name, " is not supported");
    return *known.type;
}

int number_of(element_type type) {
    const auto* found = std::ranges::find(onnx_types, std::optional{type}, &onnx_type::type);
    return found == onnx_types.end() ? 0 : static_cast<int>(found - onnx_types.begin());
}

} // namespace ingot::onnx
