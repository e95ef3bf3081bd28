#include "src/ir/op_registry.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/term.hpp"

namespace ingot::op {
namespace {

/// (data, indices, updates) gives each element the mean of its updates and, with `include_self`, its old value. With an
/// `axis` the indices are those of `scatter_elements`, and with none those of `scatternd`. Integers are added in their
/// own type, and their mean is rounded down.
struct scatter_mean {
    static constexpr std::string_view name = "scatter_mean";
    std::vector<std::int64_t> axis;
    bool include_self = true;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("include_self", self.include_self));
    }

    operation scatter(const char* reduction) const {
        if (axis.size() > 1)
            fail("'axis' is ", axis, " but must be one number or none");
        return axis.empty() ? make_op("scatternd", {{"reduction", reduction}})
                            : make_op("scatter_elements", {{"axis", axis.front()}, {"reduction", reduction}});
    }

    shape compute_shape(const input_shapes& inputs) const {
        input_of(inputs, 0, type_class::numbers);
        return scatter("add").compute_shape(inputs);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const element_type type = inputs[0]->type();
        const auto scattered = [&](const char* reduction, instruction_ref data, instruction_ref updates) {
            return b.add(scatter(reduction), data, inputs[1], updates);
        };
        const auto everywhere = [&](std::size_t i, double x) {
            return b.broadcast(b.scalar(int64_type, x), inputs[i]->dims());
        };
        instruction_ref data = is_float(type) ? widen(b, inputs[0]) : inputs[0];
        instruction_ref updates = b.convert(inputs[2], data->type());
        if (!include_self)
            data = scattered("none", data, b.scalar_like(updates, 0));
        const term total{b, scattered("add", data, updates)};
        const term count = max(term{b, scattered("add", everywhere(0, include_self ? 1 : 0), everywhere(2, 1))}, 1);
        if (is_float(type))
            return (total / count.to(total.type())).to(type).get();

        const term sum = total.to(is_signed(type) ? int64_type : uint64_type);
        const term divisor = count.to(sum.type());
        return (sum / divisor - (term::call("fmod", {sum, divisor}) < 0).to(sum.type())).to(type).get();
    }
};

const op_registration registered{scatter_mean{}};

} // namespace
} // namespace ingot::op
