// Only the products change their type. All other arithmetic stays float32, as it would be in registers anyway, and a
// value that kernels will pass through memory is rounded on the way if its range allows that. Fusion then stores the
// narrow form, and leaves the widening to the readers.

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/underflows.hpp"
#include "passes/passes.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

namespace ingot::passes {
namespace {

bool is_one_of(instruction_ref ins, std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, ins->name()) != names.end();
}

bool only_moves(instruction_ref ins) {
    return is_rearrangement(ins) || is_one_of(ins, {"multibroadcast", "squeeze", "unsqueeze", "flatten", "checked"});
}

bool is_within_one(instruction_ref ins) {
    while (only_moves(ins))
        ins = ins->input(0);
    return is_one_of(ins, {"sigmoid", "tanh", "erf", "softmax"});
}

/// True for a product of codes that applies their scales itself. A convolution in floats has them in its filters.
bool scales_codes(instruction_ref ins) {
    return ins->name() == "scaled_dot" || (ins->name() == "convolution" && ins->input(0)->is<op::convert>() &&
                                           ins->input(0)->input(0)->name() == "quantizelinear");
}

bool multiplies_codes(instruction_ref ins) {
    return is_one_of(ins, {"quant_dot", "quant_convolution"}) || scales_codes(ins);
}

/// True for the sums of such a product, less what zero points add to them, as floats that still lack their scales.
bool is_unscaled(instruction_ref ins) {
    while (ins->is<op::convert>() || (ins->name() == "sub" && is_integer(ins->type())))
        ins = ins->input(0);
    return multiplies_codes(ins) && !scales_codes(ins);
}

/// It joins the kernel that makes its input. If it read the rounded value, that kernel would store it widened.
bool quantizes(instruction_ref ins) {
    const auto is_quantizer = [](instruction_ref x) { return is_one_of(x, {"quantizelinear", "quantization_scale"}); };
    return is_quantizer(ins) || (ins->name() == "mul" && before_broadcast(ins->input(1))->is_literal() &&
                                 std::ranges::all_of(ins->outputs(), is_quantizer));
}

struct facts {
    bool constant = false;
    /// About as large as the products' operands and results, which are assumed to fit. A mask of -3.4e38 is not.
    bool modest = false;
    /// The number of the last product that it depends on, from 1.
    std::size_t newest = 0;
};

class narrower {
public:
    narrower(module& m, const lower_precision& settings)
        : module_(&m), settings_(&settings), limit_(format_of(settings.type).largest / 4),
          underflows_(m, settings.type) {}

    void run() {
        const std::vector<instruction_ref> order = module_->instructions();
        for (instruction_ref ins : order) {
            facts_[ins] = facts_of(ins);
            choose_narrow_inputs(ins);
        }
        // What a kept node or an output reads through views must not be rounded in those either.
        for (instruction_ref ins : std::views::reverse(order))
            if (ins->is_return() || is_kept(ins) || quantizes(ins) || (is_plain_view(ins) && has_exact_user(ins)))
                exact_.insert(ins);
        for (instruction_ref ins : order)
            rewrite(ins);
    }

private:
    static bool is_plain_view(instruction_ref ins) { return only_moves(ins) || ins->is<op::slice>(); }
    bool is_kept(instruction_ref ins) const { return is_named(ins, settings_->keep_fp32); }
    bool has_exact_user(instruction_ref ins) const {
        return std::ranges::any_of(ins->outputs(), [&](instruction_ref user) { return exact_.contains(user); });
    }

    bool fits(instruction_ref literal) const {
        const element_type type = literal->type();
        return !is_float(type) || size_of(type) == 1 || underflows_.magnitude_of(literal).largest <= limit_;
    }

    /// An outer product saves nothing in 16 bits, and is how positions become the angles of a rotary embedding.
    bool should_lower(instruction_ref ins) const {
        if (!is_one_of(ins, {"dot", "convolution"}) || ins->type() != float_type || is_kept(ins) ||
            multiplies_codes(ins) || (ins->is<op::dot>() && ins->input(0)->dims().back() == 1))
            return false;
        const auto is_too_large = [&](instruction_ref x) { return facts_.at(x).constant && !facts_.at(x).modest; };
        const auto is_ordinary = [&](instruction_ref x) { return facts_.at(x).modest || facts_.at(x).newest > 0; };
        return std::ranges::none_of(ins->inputs(), is_too_large) && !underflows_.loses_in_product(ins, is_ordinary);
    }

    bool is_mild_factor(instruction_ref factor) const {
        constexpr double mildest = 64;
        const double size = std::abs(uniform_value(factor).value_or(1));
        return facts_.at(factor).constant && size <= mildest && size >= 1 / mildest;
    }

    bool keeps_range(instruction_ref ins) const {
        if (ins->name() == "mul")
            return std::ranges::any_of(ins->inputs(), [&](auto x) { return is_mild_factor(x) || is_within_one(x); });
        if (ins->name() == "div")
            return is_mild_factor(ins->input(1));
        if (ins->is<op::pad>())
            return std::abs(ins->as<op::pad>().value) <= limit_;
        if (ins->name() == "pooling")
            return ins->get_operator() != ins->get_operator().with_attributes({{"mode", "sum"}});
        return is_plain_view(ins) ||
               is_one_of(ins, {"add", "sub", "neg", "min", "max", "clip", "relu", "leaky_relu", "gelu", "concat"});
    }

    bool has_modest_codes(instruction_ref ins) const {
        return ins->name() == "dequantizelinear" && ins->input(0)->name() == "quantizelinear" &&
               facts_.at(ins->input(1)).constant && underflows_.magnitude_of(ins).largest <= limit_;
    }

    facts facts_of(instruction_ref ins) {
        if (ins->is_literal())
            return {.constant = true, .modest = fits(ins)};
        facts all{.constant = !ins->inputs().empty(), .modest = !ins->inputs().empty()};
        for (instruction_ref input : ins->inputs()) {
            const facts& each = facts_.at(input);
            all = {all.constant && each.constant, all.modest && each.modest, std::max(all.newest, each.newest)};
        }
        if (should_lower(ins)) {
            lowered_.insert(ins);
            return {.modest = true, .newest = ++products_};
        }
        if (multiplies_codes(ins))
            return {.modest = scales_codes(ins) && !is_kept(ins), .newest = ++products_};
        if (!all.constant) {
            const bool is_bounded = is_within_one(ins) || is_one_of(ins, {"layer_norm", "rms_norm", "group_norm"}) ||
                                    (ins->name() == "mul" && is_unscaled(ins->input(0))) || has_modest_codes(ins);
            all.modest = !is_kept(ins) && (is_bounded || (all.modest && keeps_range(ins)));
        }
        return all;
    }

    /// Only a modest value may be rounded as a whole for the sake of a part of it.
    bool looks_through(instruction_ref view) const {
        const facts& own = facts_.at(view);
        return only_moves(view) || (view->is<op::slice>() && own.modest && !own.constant);
    }

    void choose_narrow_inputs(instruction_ref ins) {
        const bool is_lowered = lowered_.contains(ins);
        const bool starts_kernel = is_one_of(ins, {"layer_norm", "rms_norm", "group_norm", "pooling", "reduce_mean"});
        for (instruction_ref value : ins->inputs()) {
            while (looks_through(value))
                value = value->input(0);
            const facts& known = facts_.at(value);
            if (value->type() != float_type || known.constant || is_kept(value) || is_kept(ins) ||
                underflows_.loses(value))
                continue;
            // A kernel has one product, so the results of earlier ones reach it through memory, unless codes do.
            const bool is_stored = (starts_kernel || (is_elementwise(ins) && known.newest < facts_.at(ins).newest)) &&
                                   value->name() != "dequantizelinear";
            if (is_lowered ? known.modest || known.newest > 0 : known.modest && known.newest > 0 && is_stored)
                narrow_.insert(value);
        }
    }

    instruction_ref narrow_copy(builder& b, instruction_ref value) {
        if (const auto found = copies_.find(value); found != copies_.end())
            return found->second;
        instruction_ref copy = facts_.contains(value) && looks_through(value)
                                   ? b.add(value->get_operator(), narrow_copy(b, value->input(0)))
                                   : b.convert(value, settings_->type);
        return copies_[value] = copy;
    }

    instruction_ref rounded(builder& b, instruction_ref value) {
        instruction_ref& wide = widened_[value];
        if (wide == nullptr) {
            instruction_ref copy = narrow_copy(b, value);
            wide = b.convert(copy, float_type);
            copies_[wide] = copy;
        }
        return wide;
    }

    void rewrite(instruction_ref ins) {
        builder b{*module_, ins};
        std::vector<instruction_ref> inputs = ins->inputs();
        if (lowered_.contains(ins)) {
            for (instruction_ref& input : inputs)
                input = narrow_copy(b, input);
            copies_[ins] = b.add(ins->get_operator(), inputs);
            module_->replace_instruction(ins, op::convert{float_type}, copies_.at(ins));
        } else if (!exact_.contains(ins)) {
            for (instruction_ref& input : inputs)
                if (narrow_.contains(input) && !lowered_.contains(input))
                    input = rounded(b, input);
            if (inputs != ins->inputs())
                module_->replace_instruction(ins, operation{ins->get_operator()}, inputs, ins->module_inputs());
        }
    }

    module* module_;
    const lower_precision* settings_;
    double limit_;
    underflows underflows_;
    std::unordered_map<instruction_ref, facts> facts_;
    std::unordered_set<instruction_ref> lowered_;
    std::size_t products_ = 0;
    /// The values that are rounded for all their users, apart from those in `exact_`.
    std::unordered_set<instruction_ref> narrow_;
    std::unordered_set<instruction_ref> exact_;
    std::unordered_map<instruction_ref, instruction_ref> copies_;
    std::unordered_map<instruction_ref, instruction_ref> widened_;
};

} // namespace

bool is_named(instruction_ref ins, const std::vector<std::string>& globs) {
    return !ins->origin().empty() && std::ranges::any_of(globs, [&](const std::string& glob) {
        return glob == ins->origin() || fnmatch(glob.c_str(), ins->origin().c_str(), 0) == 0;
    });
}

void lower_precision::apply(module& m) const {
    m.ensure_return();
    narrower{m, *this}.run();
}

} // namespace ingot::passes
