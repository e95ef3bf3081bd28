#include "src/ir/further_form.hpp"

#include <algorithm>
#include <unordered_map>

namespace ingot {
namespace {

/// MIGraphX's scalars have the dimensions [1], so its programs give an elementwise op both those and ours.
bool mixes_scalars(const operation& op, const std::vector<instruction_ref>& inputs) {
    const auto is_scalar = [](instruction_ref x) { return x->type() != tuple_type && x->dims().empty(); };
    const auto is_list_of_one = [](instruction_ref x) { return x->dims().size() == 1 && x->dims()[0] == 1; };
    const auto scalars = std::ranges::count_if(inputs, is_scalar);
    const auto lists = std::ranges::count_if(inputs, is_list_of_one);
    return scalars > 0 && lists > 0 && scalars + lists == std::ssize(inputs) && op.attributes().contains("pointwise");
}

instruction_ref on_lists(builder& b, const operation& op, std::vector<instruction_ref> inputs) {
    for (instruction_ref& input : inputs)
        input = b.reshape(input, {1});
    return b.add(op, std::move(inputs));
}

/// It is written only while the library loads, and so has no lock.
auto& further_forms() {
    static std::unordered_map<std::string_view, further_form::expander> forms;
    return forms;
}

thread_local int forbidding_scopes = 0;

} // namespace

without_further_forms::without_further_forms() { ++forbidding_scopes; }
without_further_forms::~without_further_forms() { --forbidding_scopes; }

further_form::further_form(std::initializer_list<std::string_view> names, expander expand) {
    for (const std::string_view name : names)
        further_forms().emplace(name, expand);
}

instruction_ref module::expand(instruction_ref before, const operation& op, const std::vector<instruction_ref>& inputs,
                               const std::vector<module_ref>& modules) {
    if (std::ranges::count(inputs, instruction_ref{nullptr}) > 0)
        return nullptr;
    const bool is_mixed = mixes_scalars(op, inputs);
    const auto form = further_forms().find(op.name());
    const bool has_form = form != further_forms().end() && modules.empty() && forbidding_scopes == 0;
    if (!op.can_expand() && !is_mixed && !has_form)
        return nullptr;
    builder b = before == nullptr ? builder{*this} : builder{*this, before};
    // The parts of an expansion, or of one that fails, must not become the implicit output.
    instruction_ref last = last_added_;
    try {
        instruction_ref result = is_mixed ? on_lists(b, op, inputs) : nullptr;
        if (result == nullptr && has_form)
            result = form->second(b, op, inputs);
        if (result == nullptr)
            result = op.expand(b, inputs, modules);
        last_added_ = last;
        return result;
    } catch (const error& cause) {
        last_added_ = last;
        fail(op, " of ", shape{to_shapes(inputs)}, ": ", cause.what());
    }
}

} // namespace ingot
