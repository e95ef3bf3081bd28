#include "src/onnx/any_value.hpp"

#include "src/base/containers.hpp"
#include "src/onnx/node.hpp"

#include <algorithm>
#include <utility>

namespace ingot::onnx {

item_type item_type::of(const shape& s) {
    return {s.type(), false, std::vector<std::optional<expr>>(s.dims().begin(), s.dims().end())};
}

item_type item_type::declared_by(const graph_input& sequence) {
    item_type declared{.type = element_type_of(sequence.type), .is_open = false, .is_proved = false};
    if (!sequence.dims)
        return declared;
    declared.dims.emplace();
    for (const dimension& dim : *sequence.dims)
        declared.dims->push_back(dim.size ? std::optional<expr>{*dim.size} : std::nullopt);
    return declared;
}

item_type item_type::merged_with(const item_type& other) const {
    if (type != other.type)
        fail("a sequence of ", type, " cannot hold tensors of ", other.type);
    if (is_open || other.is_open)
        return is_open ? other : *this;
    item_type both{.type = type, .is_open = false, .is_proved = is_proved && other.is_proved};
    if (!dims || !other.dims || dims->size() != other.dims->size())
        return both;
    both.dims.emplace();
    for (std::size_t d = 0; d < dims->size(); ++d)
        both.dims->push_back((*dims)[d] == (*other.dims)[d] ? (*dims)[d] : std::nullopt);
    return both;
}

std::optional<std::vector<expr>> item_type::uniform_dims() const {
    if (!dims || !is_proved)
        return std::nullopt;
    std::vector<expr> all;
    for (const std::optional<expr>& dim : *dims) {
        if (!dim)
            return std::nullopt;
        all.push_back(*dim);
    }
    return all;
}

value_form value_form::merged_with(const value_form& other) const {
    if (items.has_value() != other.items.has_value())
        fail("one value cannot be now a sequence and now a tensor");
    return {optional || other.optional, items && other.items ? std::optional{items->merged_with(*other.items)} : items};
}

any_value any_value::list(element_type type, std::vector<instruction_ref> tensors) {
    item_type common{type};
    for (instruction_ref each : tensors)
        common = common.merged_with(item_type::of(each->get_shape()));
    return {std::move(tensors), common, true};
}

std::vector<expr> table_row(std::vector<expr> dims) {
    if (dims.size() > containers::most_dimensions)
        fail("a tensor in a sequence has ", dims.size(), " dimensions, and at most ", containers::most_dimensions,
             " are supported");
    dims.resize(containers::most_dimensions, -1);
    return dims;
}

any_value any_value::packed_by(builder& b) const {
    if (!is_listed || !items)
        return *this;
    std::vector<instruction_ref> flat;
    std::vector<expr> table;
    for (instruction_ref each : parts) {
        flat.push_back(b.reshape(each, {each->get_shape().element_count()}));
        std::ranges::copy(table_row(each->dims()), std::back_inserter(table));
    }
    any_value result =
        packed(flat.empty() ? b.broadcast(b.scalar(items->type, 0), {0}) : b.add(op::concat{0}, flat),
               sizes_as_tensor(b, {int64_type, {parts.size(), containers::most_dimensions}}, table), *items);
    result.present = present;
    return result;
}

void flatten(builder& b, const any_value& value, const value_form& form, std::vector<instruction_ref>& tensors) {
    if (form.optional)
        tensors.push_back(value.present != nullptr ? value.present : b.scalar(bool_type, 1));
    std::ranges::copy(value.packed_by(b).parts, std::back_inserter(tensors));
}

any_value unflatten(const value_form& form, std::span<const instruction_ref>& tensors) {
    const auto take = [&] { return std::exchange(tensors, tensors.subspan(1)).front(); };
    any_value value{.items = form.items, .present = form.optional ? take() : nullptr};
    value.parts.push_back(take());
    if (form.items)
        value.parts.push_back(take());
    return value;
}

std::vector<std::string> flat_names(const std::string& name, const value_form& form) {
    std::vector<std::string> names;
    if (form.optional)
        names.push_back(to_text(name, containers::present));
    names.push_back(form.items ? to_text(name, containers::elements) : name);
    if (form.items)
        names.push_back(to_text(name, containers::dims));
    return names;
}

} // namespace ingot::onnx
