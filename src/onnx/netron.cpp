#include "src/onnx/model.hpp"

#include <ingot/export.hpp>

#include <ingot_onnx.pb.h>

#include <algorithm>

namespace ingot {
namespace onnx {
namespace {

constexpr std::string_view domain = "ingot";

/// ONNX's numbers for the fields of an attribute.
enum attribute_kind : std::uint8_t { real = 1, integer = 2, text = 3, subgraph = 5, integers = 7 };

bool is_integer(const value& content) {
    const auto* e = std::get_if<expr>(&content.get());
    return e != nullptr && e->is_constant();
}

/// What ONNX has no kind for, such as a symbolic size, is shown as in the text form.
void set_attribute(proto::Attribute& out, const attribute& given) {
    out.set_name(given.name);
    const auto* items = std::get_if<value::list>(&given.content.get());
    if (is_integer(given.content)) {
        out.set_kind(integer);
        out.set_integer(given.content.to<std::int64_t>());
    } else if (const auto* x = std::get_if<double>(&given.content.get())) {
        out.set_kind(real);
        out.set_real(static_cast<float>(*x));
    } else if (items != nullptr && std::ranges::all_of(*items, is_integer)) {
        out.set_kind(integers);
        for (const value& item : *items)
            out.add_integers(item.to<std::int64_t>());
    } else {
        const auto* words = std::get_if<std::string>(&given.content.get());
        out.set_kind(text);
        out.set_text(words != nullptr ? *words : to_text(given.content));
    }
}

proto::Value describe(const std::string& name, const shape& s) {
    proto::Value out;
    out.set_name(name);
    if (s.type() == tuple_type)
        return out;
    proto::TensorType& tensor = *out.mutable_type()->mutable_tensor();
    tensor.set_type(number_of(s.type()));
    proto::Shape& dims = *tensor.mutable_shape();
    for (const expr& dim : s.dims()) {
        if (dim.is_constant())
            dims.add_dims()->set_size(dim.constant());
        else
            dims.add_dims()->set_name(to_text(dim));
    }
    return out;
}

void set_tensor(proto::Tensor& out, const std::string& name, const literal& values) {
    constexpr std::size_t most_bytes = 4096;
    const shape& s = values.get_shape();
    out.set_name(name);
    out.set_type(number_of(s.type()));
    for (const std::size_t size : s.lens())
        out.add_dims(static_cast<std::int64_t>(size));
    // ONNX packs the types of fewer than 8 bits.
    if (s.bytes() <= most_bytes && (s.type() == bool_type || bit_width_of(s.type()) >= 8))
        out.set_raw(std::string{std::string_view{values.data(), s.bytes()}});
}

/// A name holds in a graph and those inside it, so each is used once in the whole file.
class graph_writer {
public:
    void write(proto::Graph& out, const module& m) {
        out.set_name(m.name());
        for (instruction_ref parameter : m.get_parameters())
            *out.add_inputs() = describe(name(parameter, parameter->parameter_name()), parameter->get_shape());
        const std::vector<instruction_ref> results = m.get_returns();
        const std::vector<std::string> names = m.get_output_names();
        for (std::size_t i = 0; i < results.size(); ++i)
            *out.add_outputs() = describe(name(results[i], names[i]), results[i]->get_shape());
        for (instruction_ref ins : m.instructions()) {
            if (ins->is_literal())
                set_tensor(*out.add_initializers(), name(ins), ins->get_literal());
            else if (!ins->is_parameter() && !ins->is_return())
                add_node(out, ins);
        }
    }

private:
    void add_node(proto::Graph& graph, instruction_ref ins) {
        proto::Node& node = *graph.add_nodes();
        node.set_domain(std::string{domain});
        node.set_op(std::string{ins->name()});
        node.set_name(ins->origin());
        for (instruction_ref input : ins->inputs())
            node.add_inputs(name(input));
        node.add_outputs(name(ins));
        graph.add_inner_values(describe(name(ins), ins->get_shape()).SerializeAsString());
        for (const attribute& each : ins->get_operator().get_attributes())
            set_attribute(*node.add_attributes(), each);
        std::size_t number = 0;
        for (module_ref child : ins->module_inputs()) {
            proto::Attribute& body = *node.add_attributes();
            body.set_name(to_text("module", number++));
            body.set_kind(subgraph);
            write(*body.mutable_graph(), *child);
        }
    }

    const std::string& name(instruction_ref ins, std::string wish = {}) {
        const auto [found, is_new] = names_.try_emplace(ins);
        if (is_new) {
            if (wish.empty())
                wish = to_text('v', names_.size() - 1);
            found->second = wish;
            while (!taken_.insert(found->second).second)
                found->second = to_text(wish, '_', ++clashes_);
        }
        return found->second;
    }

    std::unordered_map<instruction_ref, std::string> names_;
    std::set<std::string> taken_;
    std::size_t clashes_ = 0;
};

} // namespace
} // namespace onnx

void write_netron(std::ostream& out, const program& p) {
    onnx::proto::Model file;
    file.set_format_version(10);
    onnx::proto::OperatorSet& ops = *file.add_operator_sets();
    ops.set_domain(std::string{onnx::domain});
    ops.set_version(1);
    onnx::graph_writer{}.write(*file.mutable_graph(), *p.get_main_module());
    if (!file.SerializeToOstream(&out))
        fail("the graph could not be written in ONNX's format");
}

} // namespace ingot
