#include "targets/codegen/attention.hpp"

#include "passes/attention/attention_match.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::codegen {
namespace {

instruction_ref find_products(const module& body) {
    const std::vector<instruction_ref> all = body.instructions();
    const auto found = std::ranges::find_if(all, &instruction::is<op::attention_scores>);
    if (found == all.end())
        fail("the scores of an attention kernel do not depend on its queries and keys");
    return *found;
}

std::optional<double> scale_of(instruction_ref scores, instruction_ref products) {
    double scale = 1;
    for (scores = before_widening(scores); scores != products; scores = before_widening(scores->input(0))) {
        const bool divides = scores->name() == "div";
        const std::optional<double> factor =
            divides || scores->name() == "mul" ? uniform_value(scores->input(1)) : std::nullopt;
        if (!factor)
            return std::nullopt;
        scale = divides ? scale / *factor : scale * *factor;
    }
    return scale >= 0x1p-24 && scale <= 0x1p24 ? std::optional{scale} : std::nullopt;
}

/// The one value of a bound that follows from the call's sizes.
std::optional<expr> size_in(instruction_ref bound) {
    while (bound->is<op::multibroadcast>() || bound->is<op::reshape>())
        bound = bound->input(0);
    if (bound->is<op::sizes>() && bound->as<op::sizes>().values.size() == 1)
        return bound->as<op::sizes>().values[0];
    const std::optional<double> value = uniform_value(bound);
    return value ? std::optional<expr>{static_cast<std::int64_t>(*value)} : std::nullopt;
}

} // namespace

attention::attention(const fused_kernel& source)
    : core(source.domain().cores().at(0)), products(find_products(source.body())), type(queries()->type()),
      batch(products->dims().begin(), products->dims().end() - 2), group(core->as<op::attention>().group),
      rows(products->dims()[batch.size()] * group), key_count(products->dims().back()),
      depth(static_cast<int>(queries()->dims().back().constant())),
      width(static_cast<int>(core->dims().back().constant())), parts(core->as<op::attention>().parts) {
    if (group > 1)
        batch.back() = batch.back() / group;
    if (input(op::attention::scores) == input(op::attention::plain_scores))
        scale = scale_of(input(op::attention::scores), products);
}

tensor_index attention::row_index(const tensor_index& entry, const expr& row, const expr& last) const {
    tensor_index index = entry;
    if (group > 1)
        index.back() = index.back() * group + row % group;
    index.insert(index.end(), {row / group, last});
    return index;
}

tensor_index attention::key_index(const tensor_index& entry, const expr& key, const expr& column) const {
    return value_index(entry, column, key);
}

tensor_index attention::value_index(const tensor_index& entry, const expr& key, const expr& column) const {
    tensor_index index = row_index(entry, 0, column);
    index[entry.size()] = key;
    return index;
}

bool attention::sees_all_keys() const {
    return !has_block_list() && size_in(input(op::attention::begin)) == 0 &&
           size_in(input(op::attention::end)) == key_count;
}

kernel::value attention::is_unseen(emitter& body, const tensor_index& entry, const expr& key,
                                   const expr& wanted) const {
    const kernel::value flag = body.compute(input(op::attention::unseen), {value_index(entry, key, 0), wanted});
    return cast(flag, bool_type) & body.indices().test(wanted);
}

kernel::value attention::listed(emitter& body, op::attention::input list, const tensor_index& entry, const expr& row,
                                const expr& number) const {
    tensor_index index = row_index(entry, 0, number);
    index.end()[-2] = row / (op::attention::block_size * group);
    const expr exists = less(0, key_count);
    const kernel::value found = body.compute(input(list), {index, exists});
    return proved(exists) ? found : select(body.indices().test(exists), found, 0);
}

bool attention::is_uniform(op::attention::input bound) const {
    const std::span dims{before_broadcast(input(bound))->dims()};
    return product(dims.last(std::min<std::size_t>(dims.size(), group == 1 ? 2 : 3))) == 1;
}

void attention::define_results(emitter& body, const position& at, const kernel::value& sums,
                               const kernel::value& maximum, const kernel::value& total) const {
    for (instruction_ref each : body.source().domain().cores()) {
        const std::string& result = each->as<op::attention>().result;
        if (each == core)
            body.define(each, at, sums);
        else
            body.define(each, at, result == "maximum" ? maximum : total);
    }
}

} // namespace ingot::codegen
