#include "targets/codegen/fused_kernel.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/control/copy_module.hpp"
#include "src/ir/symbols.hpp"
#include "src/ops/primitives.hpp"
#include "targets/codegen/body_order.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace ingot::codegen {
namespace {

/// True for what `quantizelinear` makes: a rounded float, with any zero point added, in a type of one byte.
bool is_rounded_to_byte(instruction_ref ins) {
    if (ins->type() != int8_type && ins->type() != uint8_type)
        return false;
    while (is_rearrangement(ins))
        ins = ins->input(0);
    if (!ins->is<op::convert>())
        return false;
    ins = ins->input(0);
    return (ins->name() == "add" ? ins->input(0) : ins)->name() == "nearbyint";
}

std::vector<storage> storage_of(const std::vector<instruction_ref>& values, const buffer_map& buffers) {
    std::vector<storage> all;
    all.reserve(values.size());
    for (instruction_ref value : values)
        all.push_back(buffers.storage_of(value));
    return all;
}

std::vector<storage> transformed(std::vector<storage> all, const std::function<expr(const expr&)>& replacement) {
    for (storage& each : all)
        each = each.transform(replacement);
    return all;
}

} // namespace

fused_kernel::fused_kernel(instruction_ref fused, const buffer_map& buffers,
                           const std::function<bool(instruction_ref)>& is_settled, bool may_overlap)
    // The instruction's module owns the body.
    : fused_kernel({std::shared_ptr<const module>{}, fused->module_inputs().at(0)}, fused->as<op::fused>().order,
                   storage_of(fused->inputs(), buffers), storage_of(results_of(fused), buffers)) {
    std::ranges::transform(fused->inputs(), std::back_inserter(is_constant_), is_settled);
    may_overlap_ = may_overlap;
}

fused_kernel::fused_kernel(std::shared_ptr<const module> body, std::vector<std::int64_t> order,
                           std::vector<storage> input_storage, std::vector<storage> output_storage)
    : body_(std::move(body)), domain_(*body_), paddings_(domain_.paddings(*body_)), outputs_(body_->get_returns()),
      order_(std::move(order)), input_storage_(std::move(input_storage)), output_storage_(std::move(output_storage)) {
    if (order_.empty())
        order_ = identity_permutation(domain_.dims().size());
}

fused_kernel fused_kernel::transform(const std::function<expr(const expr&)>& replacement) const {
    const auto change = [&](const expr& e) { return e.transform(replacement); };
    auto body = std::make_shared<module>(body_->name());
    std::vector<instruction_ref> inputs;
    for (instruction_ref parameter : body_->get_parameters()) {
        std::vector<expr> dims = parameter->dims();
        std::ranges::transform(dims, dims.begin(), change);
        inputs.push_back(body->add_parameter(parameter->parameter_name(), shape{parameter->type(), dims}));
    }
    builder b{*body};
    body->add_return(copy_module(b, *body_, inputs, change));
    fused_kernel result{std::move(body), order_, transformed(input_storage_, replacement),
                        transformed(output_storage_, replacement)};
    result.is_constant_ = is_constant_;
    result.may_overlap_ = may_overlap_;
    result.share_ = share_;
    return result;
}

std::vector<expr> fused_kernel::buffer_sizes() const {
    std::vector<expr> sizes;
    for (const std::vector<storage>* list : {&input_storage_, &output_storage_})
        for (const storage& each : *list)
            sizes.push_back(product(each.dims));
    return sizes;
}

bool fused_kernel::is_per_row(std::size_t output) const {
    return domain_.is_placed(outputs_.at(output)) && domain_.is_per_row(outputs_[output]);
}

bool fused_kernel::has_narrow_results() const {
    return std::ranges::all_of(outputs_, [](instruction_ref output) {
        return is_float(output->type()) ? size_of(output->type()) <= 2 : is_rounded_to_byte(output);
    });
}

bool fused_kernel::is_constant(instruction_ref ins) const {
    std::unordered_set<instruction_ref> seen{ins};
    for (std::vector<instruction_ref> pending{ins}; !pending.empty();) {
        instruction_ref next = pending.back();
        pending.pop_back();
        if (next->is_parameter() && !is_constant(input_number(next)))
            return false;
        std::ranges::copy_if(next->inputs(), std::back_inserter(pending),
                             [&](instruction_ref input) { return seen.insert(input).second; });
    }
    return true;
}

std::size_t fused_kernel::input_number(instruction_ref parameter) const {
    const std::vector<instruction_ref>& all = body_->get_parameters();
    return static_cast<std::size_t>(std::ranges::find(all, parameter) - all.begin());
}

expr fused_kernel::input_offset(std::size_t input, const tensor_index& index) const {
    return input_storage_.at(input).offset_of(index);
}

expr fused_kernel::output_offset(std::size_t output, const tensor_index& index) const {
    return output_storage_.at(output).offset_of(index);
}

std::optional<direct_read> fused_kernel::find_direct_read(instruction_ref ins, position at,
                                                          const lookup& look_up) const {
    for (; !ins->is_parameter(); ins = ins->input(0)) {
        if (!ins->get_operator().is_view() || ins->inputs().empty() ||
            (ins->inputs().size() > 1 && (!look_up || ins->is<op::concat>())))
            return std::nullopt;
        const expr valid = at.valid;
        const auto find = [&](std::size_t input, const tensor_index& index, const expr& extent) {
            at.valid = both(at.valid, less(0, extent));
            return look_up(ins, input, {index, valid}, extent);
        };
        const index_map map = ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), at.index, find});
        if (map.sources.size() != 1 || map.sources[0].input != 0 ||
            (!proved(map.sources[0].when) && (map.fill != 0 || std::signbit(map.fill))))
            return std::nullopt;
        at = {map.sources[0].index, both(at.valid, map.sources[0].when)};
    }
    const std::size_t input = input_number(ins);
    return direct_read{input, input_offset(input, at.index), at.valid};
}

std::pair<int, int> fused_kernel::element_sizes(const expr& count) const {
    std::vector<instruction_ref> tensors = body_->get_parameters();
    tensors.insert(tensors.end(), outputs_.begin(), outputs_.end());
    const auto is_smaller = [&](instruction_ref tensor) { return tensor->get_shape().element_count() != count; };
    if (std::ranges::all_of(tensors, is_smaller)) {
        const auto typical_count = [](instruction_ref each) {
            return typical_value(each->get_shape().element_count());
        };
        const std::int64_t largest = typical_count(std::ranges::max(tensors, {}, typical_count));
        std::erase_if(tensors, [&](instruction_ref tensor) { return typical_count(tensor) < largest / 4; });
    } else {
        std::erase_if(tensors, is_smaller);
    }
    const auto [narrowest, widest] =
        std::ranges::minmax(tensors, {}, [](instruction_ref tensor) { return size_of(tensor->type()); });
    return {static_cast<int>(size_of(narrowest->type())), static_cast<int>(size_of(widest->type()))};
}

std::string fused_kernel::key() const {
    std::ostringstream out;
    out << to_text(order_) << may_overlap_;
    for (const bool each : is_constant_)
        out << each;
    // Code relies on the symbols' ranges, and two programs may give one name different ones.
    const auto with_range = [&](const expr& symbol) {
        out << symbol.range().low << ':' << symbol.range().high << ' ';
        return symbol;
    };
    for (const std::vector<storage>* list : {&input_storage_, &output_storage_}) {
        for (const storage& each : *list) {
            const storage same = each.transform(with_range);
            out << to_text(same.dims, same.layout, same.origin);
        }
    }
    std::unordered_map<instruction_ref, std::size_t> numbers;
    for (instruction_ref ins : in_order_of_use(*body_)) {
        out << '\n' << ins->get_operator() << ins->get_shape();
        for_each_symbol(ins, with_range);
        for (instruction_ref input : ins->inputs())
            out << ' ' << numbers.at(input);
        if (ins->is_parameter())
            out << input_number(ins);
        if (ins->is_literal())
            out << std::string_view(ins->get_literal().data(), ins->get_shape().bytes());
        numbers.emplace(ins, numbers.size());
    }
    return out.str();
}

} // namespace ingot::codegen
