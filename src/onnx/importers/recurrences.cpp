#include "src/onnx/importers/recurrences.hpp"

#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {

update_rule read_update_rule(node& n, std::size_t decay, std::size_t beta) {
    const std::string name = n.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    const update_rule rule{.decays = name.starts_with("gated"), .corrects = name.ends_with("delta")};
    if (n.has_input(decay) != rule.decays || n.has_input(beta) != rule.corrects)
        fail("the rule '", name, "' takes ", rule.decays ? "a" : "no", " decay and ", rule.corrects ? "a" : "no",
             " beta");
    return rule;
}

term repeated_heads(const term& x, const expr& heads) {
    const std::vector<expr>& dims = x.dims();
    return x.reshaped({dims[0], dims[1], dims[2], 1, dims[3]})
        .broadcast({dims[0], dims[1], dims[2], heads / dims[2], dims[3]})
        .reshaped({dims[0], dims[1], heads, dims[3]});
}

op::input_refs run_recurrence(node& n, const op::recurrence& x, bool keeps_states) {
    n.ignore("chunk_size");
    return op::linear_attention(n, x, keeps_states, [&] { return n.new_size("step"); }, n.source().name);
}

term scaled_results(node& n, const term& results, const expr& depth) {
    const double scale = n.real_or("scale", 0);
    return scale != 0 ? results * scale : results / sqrt(term{n, n.scalar(float_type, 1)} * depth);
}

std::int64_t state_window(node& n) {
    constexpr std::int64_t widest = 8;
    const std::int64_t window = n.integer_or("state_window", 0);
    if (window < 0 || window > widest)
        fail("'state_window' is ", window, " but must be from 0 to ", widest);
    return window;
}

instruction_ref newest_state(node& n, std::size_t i, std::size_t rank) {
    const std::int64_t window = state_window(n);
    if (window == 0)
        return n.input_of_rank(i, rank);
    const term all{n, n.input_of_rank(i, rank + 1)};
    const std::vector<expr> dims = op::sublist(all.dims(), 1);
    return all.reshaped(op::join(std::vector<expr>{window}, dims)).slice(0, window - 1, window).reshaped(dims).get();
}

void expect_default(node& n, std::string_view attribute, std::int64_t usual) {
    if (const std::int64_t given = n.integer_or(attribute, usual); given != usual)
        refuse("'", attribute, "' is ", given, ", and only ", usual, " is supported");
}

} // namespace ingot::onnx
