#include "targets/ref/wide_sums.hpp"

#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>
#include <ranges>
#include <unordered_map>

namespace ingot::ref {
namespace {

bool is_one_of(instruction_ref ins, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, ins->name()) != names.end();
}

bool only_moves(instruction_ref ins) {
    return is_one_of(ins, {"reshape", "transpose", "squeeze", "unsqueeze", "flatten", "checked"});
}

bool starts_kernel(instruction_ref ins) {
    return ins->name().starts_with("reduce_") || ins->name().ends_with("_norm") ||
           is_one_of(ins, {"dot", "convolution", "pooling", "softmax", "logsoftmax"});
}

/// A depthwise convolution decomposes into a sum that it rounds itself.
bool is_narrow_product(instruction_ref ins) {
    if (ins->type() != half_type && ins->type() != bf16_type)
        return false;
    return ins->is<op::dot>() ||
           (ins->name() == "convolution" && (ins->input(1)->dims()[1] != 1 || ins->input(0)->dims()[1] == 1));
}

bool is_widening(instruction_ref ins) { return ins->is<op::convert>() && ins->type() == float_type; }

/// True if `test` holds for each op that reads the value, as it is or rearranged.
bool all_readers(instruction_ref value, const std::function<bool(instruction_ref)>& test) {
    return std::ranges::all_of(value->outputs(), [&](instruction_ref user) {
        return only_moves(user) ? all_readers(user, test) : test(user);
    });
}

/// An attention is one kernel, from its scores to its second product.
bool is_softmax_of_attention(instruction_ref ins) {
    const auto is_dot = [](instruction_ref user) { return user->is<op::dot>(); };
    return ins->name() == "softmax" && all_readers(ins, [&](instruction_ref user) {
               return is_dot(user) || (user->is<op::convert>() && all_readers(user, is_dot));
           });
}

class widener {
public:
    explicit widener(module& m) : module_(&m) {}

    void run() {
        const std::vector<instruction_ref> order = module_->instructions();
        std::size_t kernels = 0;
        for (instruction_ref ins : order) {
            std::size_t newest = starts_kernel(ins) ? ++kernels : 0;
            for (instruction_ref input : ins->inputs())
                newest = std::max(newest, newest_.at(input));
            newest_.emplace(ins, newest);
        }
        std::vector<instruction_ref> widenings;
        std::ranges::copy_if(order, std::back_inserter(widenings),
                             [&](instruction_ref ins) { return is_widening(ins) && is_unstored_sum(ins->input(0)); });
        for (instruction_ref ins : widenings) {
            builder b{*module_, ins};
            module_->replace_instruction(ins, unrounded(b, ins->input(0)));
        }
    }

private:
    /// One reader in a later kernel has the sum stored in 16 bits, and the others may then read that too.
    bool is_unstored_sum(instruction_ref value) const {
        while (only_moves(value))
            value = value->input(0);
        const auto is_in_epilogue = [&](instruction_ref user) {
            return user->is_return() || is_softmax_of_attention(user) ||
                   (newest_.at(user) == newest_.at(value) && !user->get_operator().is_view());
        };
        return is_narrow_product(value) && all_readers(value, [&](instruction_ref user) {
                   return is_widening(user) && all_readers(user, is_in_epilogue);
               });
    }

    instruction_ref unrounded(builder& b, instruction_ref value) {
        if (const auto found = copies_.find(value); found != copies_.end())
            return found->second;
        std::vector<instruction_ref> inputs = value->inputs();
        for (instruction_ref& input : inputs)
            input = only_moves(value) ? unrounded(b, input) : b.convert(input, float_type);
        return copies_[value] = b.add(value->get_operator(), inputs);
    }

    module* module_;
    /// The number of the last op before each, or itself, that starts a kernel. An op joins the kernel of that one.
    std::unordered_map<instruction_ref, std::size_t> newest_;
    std::unordered_map<instruction_ref, instruction_ref> copies_;
};

} // namespace

void keep_wide_sums(module& m) {
    m.ensure_return();
    for (module_ref body : m.get_sub_modules())
        keep_wide_sums(*body);
    widener{m}.run();
    m.remove_dead_code();
}

} // namespace ingot::ref
