#include "targets/fused/fused_kernel.hpp"

#include "passes/copy_module.hpp"
#include "src/ops/primitives.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::fused {

fused_kernel::fused_kernel(instruction_ref fused, std::vector<std::vector<std::int64_t>> input_layouts)
    // The instruction's module owns the body.
    : fused_kernel({std::shared_ptr<const module>{}, fused->module_inputs().at(0)}, fused->as<op::fused>().order,
                   std::move(input_layouts), fused->as<op::fused>().layouts) {}

fused_kernel::fused_kernel(std::shared_ptr<const module> body, std::vector<std::int64_t> order,
                           std::vector<std::vector<std::int64_t>> input_layouts,
                           std::vector<std::vector<std::int64_t>> output_layouts)
    : body_(std::move(body)), domain_(*body_), outputs_(body_->get_returns()), order_(std::move(order)),
      input_layouts_(std::move(input_layouts)), output_layouts_(std::move(output_layouts)) {
    if (order_.empty())
        order_ = identity_permutation(domain_.dims().size());
    if (output_layouts_.empty())
        for (instruction_ref output : outputs_)
            output_layouts_.push_back(identity_permutation(output->dims().size()));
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
    return {std::move(body), order_, input_layouts_, output_layouts_};
}

bool fused_kernel::is_per_row(std::size_t output) const {
    return domain_.is_placed(outputs_.at(output)) && domain_.is_per_row(outputs_[output]);
}

bool fused_kernel::has_narrow_results() const {
    return std::ranges::all_of(
        outputs_, [](instruction_ref output) { return is_float(output->type()) && size_of(output->type()) <= 2; });
}

std::size_t fused_kernel::input_number(instruction_ref parameter) const {
    const std::vector<instruction_ref>& all = body_->get_parameters();
    return static_cast<std::size_t>(std::ranges::find(all, parameter) - all.begin());
}

expr fused_kernel::input_offset(std::size_t input, const tensor_index& index) const {
    return offset_in(body_->get_parameters().at(input), input_layout(input), index);
}

expr fused_kernel::output_offset(std::size_t output, const tensor_index& index) const {
    return offset_in(outputs_.at(output), output_layout(output), index);
}

std::optional<direct_read> fused_kernel::find_direct_read(instruction_ref ins, position at) const {
    for (; !ins->is_parameter(); ins = ins->input(0)) {
        if (!ins->get_operator().is_view() || ins->inputs().size() != 1)
            return std::nullopt;
        const index_map map = ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), at.index, {}});
        if (map.sources.size() != 1 || (!proved(map.sources[0].when) && (map.fill != 0 || std::signbit(map.fill))))
            return std::nullopt;
        at = {map.sources[0].index, both(at.valid, map.sources[0].when)};
    }
    const std::size_t input = input_number(ins);
    return direct_read{input, input_offset(input, at.index), at.valid};
}

std::pair<int, int> fused_kernel::element_sizes() const {
    std::vector<instruction_ref> tensors = body_->get_parameters();
    tensors.insert(tensors.end(), outputs_.begin(), outputs_.end());
    const expr count = product(domain_.dims());
    const auto is_smaller = [&](instruction_ref tensor) { return tensor->get_shape().element_count() != count; };
    if (!std::ranges::all_of(tensors, is_smaller))
        std::erase_if(tensors, is_smaller);
    const auto [narrowest, widest] =
        std::ranges::minmax(tensors, {}, [](instruction_ref tensor) { return size_of(tensor->type()); });
    return {static_cast<int>(size_of(narrowest->type())), static_cast<int>(size_of(widest->type()))};
}

std::string fused_kernel::key() const {
    std::ostringstream out;
    out << to_text(order_, input_layouts_, output_layouts_);
    std::unordered_map<instruction_ref, std::size_t> numbers;
    for (instruction_ref ins : body_->instructions()) {
        out << '\n' << ins->get_operator() << ins->get_shape();
        for (instruction_ref input : ins->inputs())
            out << ' ' << numbers.at(input);
        if (ins->is_literal())
            out << std::string_view(ins->get_literal().data(), ins->get_shape().bytes());
        numbers.emplace(ins, numbers.size());
    }
    return out.str();
}

} // namespace ingot::fused
