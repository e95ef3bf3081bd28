#include "src/onnx/node.hpp"

#include "src/onnx/context.hpp"
#include "src/onnx/scope.hpp"
#include "src/ops/constants.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

importer_map& registry() {
    static importer_map all;
    return all;
}

} // namespace

outputs::outputs(const std::vector<any_value>& all) {
    for (const any_value& each : all) {
        if (!each.is_tensor())
            containers.emplace(values.size(), each);
        values.push_back(each.is_tensor() ? each.parts.front() : nullptr);
    }
}

node::node(scope& around, const graph_node& source, std::vector<std::optional<any_value>> inputs)
    : builder(around.get_module(), source.name), scope_(&around), source_(&source), inputs_(std::move(inputs)),
      opset_(around.state().opset), known_(&around.known()), inputs_read_(inputs_.size()) {}

const any_value& node::any_input(std::size_t i) {
    if (i < inputs_.size()) {
        if (const std::optional<any_value>& given = inputs_[i]) {
            inputs_read_[i] = true;
            return *given;
        }
    }
    refuse("input ", i, " is missing");
}

instruction_ref node::input(std::size_t i) {
    const any_value& given = any_input(i);
    if (!given.is_tensor())
        fail("input '", source_->inputs[i], "' is ", given.present != nullptr ? "an optional" : "a sequence",
             " but must be a tensor");
    return given.parts.front();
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

instruction_ref node::list_input(std::size_t i) {
    instruction_ref list = input(i);
    if (list->get_shape().dynamic())
        scope::wait_for_call(scope_->trace(list->get_shape().element_count()),
                             to_text("input '", source_->inputs[i], "' is ", list->get_shape(),
                                     " but must have a fixed number of elements"));
    return list;
}

std::vector<expr> node::exact_values(instruction_ref tensor) { return scope_->sizes().exact(*this, tensor); }
expr node::named_length(const expr& length) { return scope_->sizes().as_length(*this, length); }
bool node::is_from_data(const expr& size) const { return scope_->sizes().is_from_data(size); }
expr node::new_size(const std::string& hint) { return scope_->state().names.make(hint); }

std::vector<expr> node::sizes(std::size_t i) {
    std::vector<expr> values = exact_values(list_input(i));
    if (!is_known(i))
        for (expr& each : values)
            each = scope_->sizes().as_size(*this, each);
    return values;
}

std::vector<expr> node::read_lengths(instruction_ref tensor) {
    std::vector<expr> values = exact_values(tensor);
    if (!known_->integers_of(tensor))
        for (expr& each : values)
            each = named_length(each);
    return values;
}

instruction_ref node::with_named_lengths(instruction_ref x) {
    std::vector<expr> dims = x->dims();
    for (expr& dim : dims)
        dim = named_length(dim);
    return reshape(x, dims);
}

instruction_ref node::checked(instruction_ref x, const expr& condition, const std::string& message) {
    return proved(condition) ? x : add(make_op("checked", {{"condition", condition}, {"message", message}}), x);
}

integer_list node::integers(std::size_t i) {
    if (input(i)->get_shape().element_count() == 0)
        return {};
    const std::optional<std::vector<expr>> values = known_->integers_of(input(i));
    const std::optional<integer_list> constants = values ? op::constants_of(*values) : std::nullopt;
    if (!constants)
        scope::wait_for_call(scope_->trace(input(i)),
                             to_text("input '", source_->inputs[i], "' must be constant whole numbers"));
    return *constants;
}

expr node::only(std::size_t i, const std::vector<expr>& values) const {
    if (values.size() != 1)
        fail("input '", source_->inputs[i], "' is ", values, " but must be one number");
    return values.front();
}

std::vector<double> node::reals(std::size_t i) {
    const std::optional<argument>& values = known_->constant_of(input(i));
    if (!values)
        refuse("input '", source_->inputs[i], "' must be constant; one that depends on data is not supported");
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
    refuse("'", name, "' is '", chosen, "' but must be one of ", list);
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

outputs node::import_as(std::string_view op, const std::vector<instruction_ref>& inputs, std::int64_t opset) {
    const auto found = importers().find(op);
    if (found == importers().end())
        refuse("it is built on ", op, ", which is not supported");
    node other = *this;
    other.inputs_read_.assign(inputs.size(), false);
    other.inputs_.clear();
    for (instruction_ref input : inputs)
        other.inputs_.push_back(input != nullptr ? std::optional{any_value::tensor(input)} : std::nullopt);
    other.opset_ = opset;
    outputs results = found->second(other);
    for (std::size_t i = 0; i < other.input_count(); ++i)
        if (other.has_input(i) && !other.inputs_read_[i])
            refuse("it is built on ", op, ", whose input ", i, " is not supported");
    attributes_read_ = std::move(other.attributes_read_);
    return results;
}

void node::refuse_unread() const {
    for (std::size_t i = 0; i < inputs_.size(); ++i)
        if (has_input(i) && !inputs_read_[i])
            refuse("input ", i, " ('", source_->inputs[i], "') is not supported");
    // ONNX leaves the names that start with two underscores to the tools that write a file.
    for (const auto& [name, content] : source_->attributes)
        if (!attributes_read_.contains(name) && !name.starts_with("__"))
            refuse("the attribute '", name, "' is not supported");
}

const importer_map& importers() { return registry(); }

importer_registration::importer_registration(std::initializer_list<importer_map::value_type> added) noexcept {
    registry().insert(added);
}

} // namespace ingot::onnx
