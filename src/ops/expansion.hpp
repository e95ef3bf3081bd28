#pragma once

#include "src/ir/op_registry.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {

using module_refs = std::vector<module_ref>;

/// The shape rule of an op that has none but its parts: what `build` gives for parameters of those shapes. What the
/// parts need of the sizes becomes the op's own checks.
shape shape_of_parts(const input_shapes& inputs,
                     const std::function<instruction_ref(builder&, const input_refs&)>& build);

/// The shapes of an expansion's inputs, for the checks that shape rules use.
input_shapes shapes_of(const input_refs& inputs);

/// An error unless the attribute `name` is one of `allowed`.
void expect_choice(std::string_view name, const std::string& given, std::initializer_list<std::string_view> allowed);

/// `x`, in a call whose sizes meet the condition. Any other call is refused.
instruction_ref only_if(builder& b, instruction_ref x, const expr& condition, const std::string& message);

/// The one result, or the tuple of several.
instruction_ref one_or_tuple(builder& b, const input_refs& results);

/// An op that is only its decomposition. `Op` has `check(inputs)` and `decompose`.
template <class Op>
struct composite : Op {
    shape compute_shape(const input_shapes& inputs) const {
        Op::check(inputs);
        return shape_of_parts(inputs, [&](builder& b, const input_refs& parts) { return Op::decompose(b, parts); });
    }
};

/// An op that never stays in a module. `Op` has `check(inputs)` and `build`.
template <class Op>
struct expanding : Op {
    instruction_ref expand(builder& b, const input_refs& inputs, const module_refs& modules) const {
        Op::check(shapes_of(inputs));
        if constexpr (requires { Op::build(b, inputs, modules); }) {
            return Op::build(b, inputs, modules);
        } else {
            if (!modules.empty())
                fail("it takes no submodule");
            return Op::build(b, inputs);
        }
    }
    shape compute_shape(const input_shapes& inputs) const {
        return shape_of_parts(inputs,
                              [&](builder& b, const input_refs& parts) { return expand(b, parts, inputs.modules()); });
    }
};

/// Has `make_op` give `variant`, which has a known op's name and one more attribute, `key`, unless that has its
/// default.
op_respelling respell(const operation& variant, const std::string& key);

/// The several results of an expansion. `get_tuple_elem` takes them straight from its inputs, so it is never run.
struct make_tuple {
    static constexpr std::string_view name = "make_tuple";

    static shape compute_shape(const input_shapes& inputs) { return shape{inputs.all()}; }
};

} // namespace ingot::op
