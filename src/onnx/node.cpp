#include "src/onnx/node.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

importer_map& registry() {
    static importer_map all;
    return all;
}

integer_list constants_of(const std::vector<expr>& values) {
    integer_list constants(values.size());
    std::ranges::transform(values, constants.begin(), &expr::constant);
    return constants;
}

/// The end of an error that names the parameters whose elements `value` reads. `ingot.backend` looks for these words.
std::string data_behind(instruction_ref value) {
    std::string names;
    std::set<instruction_ref> seen;
    for (std::vector<instruction_ref> pending{value}; !pending.empty();) {
        instruction_ref ins = pending.back();
        pending.pop_back();
        if (!seen.insert(ins).second)
            continue;
        if (ins->is_parameter())
            names += to_text(names.empty() ? "" : " and ", "the graph's input '", ins->parameter_name(), "'");
        pending.insert(pending.end(), ins->inputs().begin(), ins->inputs().end());
    }
    return names.empty() ? names : "; sizes that depend on data are not supported, and it reads " + names;
}

} // namespace

node::node(module& m, const graph_node& source, std::vector<instruction_ref> inputs, std::int64_t opset,
           known_values& known)
    : builder(m, source.name), source_(&source), inputs_(std::move(inputs)), opset_(opset), known_(&known),
      inputs_read_(inputs_.size()) {}

instruction_ref node::input(std::size_t i) {
    if (!has_input(i))
        fail("input ", i, " is missing");
    inputs_read_[i] = true;
    return inputs_[i];
}

std::vector<instruction_ref> node::inputs() {
    std::vector<instruction_ref> all{input(0)};
    while (all.size() < inputs_.size())
        all.push_back(input(all.size()));
    return all;
}

instruction_ref node::input_of_rank(std::size_t i, std::size_t rank) {
    instruction_ref x = input(i);
    if (x->dims().size() != rank)
        fail("input '", source_->inputs[i], "' is ", x->get_shape(), " but must have ", rank, " dimensions");
    return x;
}

std::vector<expr> node::sizes(std::size_t i) {
    std::optional<std::vector<expr>> values = known_->integers_of(input(i));
    if (!values)
        fail("input '", source_->inputs[i], "' must be whole numbers that follow from constants and shapes",
             data_behind(input(i)));
    return std::move(*values);
}

integer_list node::integers(std::size_t i) {
    const std::vector<expr> values = sizes(i);
    if (!std::ranges::all_of(values, &expr::is_constant))
        fail("input '", source_->inputs[i], "' is ", values, " but must be constant; fix the sizes that it depends on");
    return constants_of(values);
}

expr node::size(std::size_t i) {
    const std::vector<expr> values = sizes(i);
    if (values.size() != 1)
        fail("input '", source_->inputs[i], "' is ", values, " but must be one number");
    return values.front();
}

std::vector<double> node::reals(std::size_t i) {
    const std::optional<argument>& values = known_->constant_of(input(i));
    if (!values)
        fail("input '", source_->inputs[i], "' must be constant", data_behind(input(i)));
    return values->reals();
}

double node::real(std::size_t i) {
    const std::vector<double> values = reals(i);
    if (values.size() != 1)
        fail("input '", source_->inputs[i], "' must be one number");
    return values.front();
}

std::string node::choice(std::string_view name, std::initializer_list<std::string_view> allowed) {
    std::string chosen = find<std::string>(name).value_or(std::string{*allowed.begin()});
    if (std::ranges::find(allowed, chosen) != allowed.end())
        return chosen;
    std::string list;
    for (const std::string_view each : allowed)
        list += to_text(list.empty() ? "'" : ", '", each, "'");
    fail("'", name, "' is '", chosen, "' but must be one of ", list);
}

integer_list node::moved_list(std::string_view name, std::size_t i, std::int64_t moved) {
    if (opset_ < moved)
        return find<integer_list>(name).value_or(integer_list{});
    return has_input(i) ? integers(i) : integer_list{};
}

const attribute_value* node::read(std::string_view name) {
    const auto found = source_->attributes.find(name);
    if (found == source_->attributes.end())
        return nullptr;
    attributes_read_.insert(found->first);
    return &found->second;
}

outputs node::import_as(std::string_view op, std::vector<instruction_ref> inputs, std::int64_t opset) {
    const auto found = importers().find(op);
    if (found == importers().end())
        fail("it is built on ", op, ", which is not supported");
    node other = *this;
    other.inputs_read_.assign(inputs.size(), false);
    other.inputs_ = std::move(inputs);
    other.opset_ = opset;
    outputs results = found->second(other);
    for (std::size_t i = 0; i < other.input_count(); ++i)
        if (other.has_input(i) && !other.inputs_read_[i])
            fail("it is built on ", op, ", whose input ", i, " is not supported");
    attributes_read_ = std::move(other.attributes_read_);
    return results;
}

void node::refuse_unread() const {
    for (std::size_t i = 0; i < inputs_.size(); ++i)
        if (has_input(i) && !inputs_read_[i])
            fail("input ", i, " ('", source_->inputs[i], "') is not supported");
    for (const auto& [name, content] : source_->attributes)
        if (!attributes_read_.contains(name))
            fail("the attribute '", name, "' is not supported");
}

const importer_map& importers() { return registry(); }

importer_registration::importer_registration(std::initializer_list<importer_map::value_type> added) noexcept {
    registry().insert(added);
}

instruction_ref sizes_as_tensor(builder& b, const shape& s, const std::vector<expr>& values) {
    if (std::ranges::all_of(values, &expr::is_constant))
        return b.constant(literal{s, constants_of(values)});
    return b.convert(b.reshape(b.add(op::sizes{values}), s.dims()), s.type());
}

} // namespace ingot::onnx
