// The ops that choose some of their input's elements by their values.

#include "src/ops/expansion.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/selection/selector.hpp"

namespace ingot::op {
namespace {

/// Gives the values and their positions. A second input has numbers to give in place of the positions, and of equal
/// values the one with the lower number then comes first.
struct topk {
    static constexpr std::string_view name = "topk";
    topk_indices choice;

    static auto reflect(auto& self) {
        return fields(field("k", self.choice.k), field("axis", self.choice.axis),
                      field("largest", self.choice.largest));
    }

    static void check(const input_shapes& inputs) {
        inputs.expect_count(1, 2);
        if (inputs.size() == 2) {
            input_of(inputs, 1, type_class::integers);
            inputs.require_same_dims(0, 1);
        }
    }

    instruction_ref build(builder& b, input_refs inputs) const {
        const operation pick = make_op("gather_elements", {{"axis", choice.axis}});
        if (inputs.size() == 2) {
            instruction_ref order = b.add(make_op("argsort", {{"axis", choice.axis}}), inputs[1]);
            inputs = {b.add(pick, inputs[0], order), b.add(pick, inputs[1], order)};
        }
        instruction_ref chosen = b.add(choice, inputs[0]);
        instruction_ref values = b.add(pick, inputs[0], chosen);
        return b.add(make_tuple{}, values,
                     inputs.size() == 2 ? b.convert(b.add(pick, inputs[1], chosen), int64_type) : chosen);
    }
};

/// [rank, elements]: the indices of the elements that are not 0, and then zeros.
struct nonzero {
    static constexpr std::string_view name = "nonzero";

    static void check(const input_shapes& inputs) { only_input(inputs); }

    static instruction_ref build(builder& b, const input_refs& inputs) {
        const term found = selector{b, fresh_sizes(b)}.nonzero({b, inputs[0]});
        return pad_to(b, found.get(), {found.dims()[0], inputs[0]->get_shape().element_count()});
    }
};

struct unique {
    static constexpr std::string_view name = "unique";
    std::optional<std::int64_t> axis;
    bool sorted = true;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("sorted", self.sorted)); }
    static void check(const input_shapes& inputs) { only_input(inputs); }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        return b.add(make_tuple{}, selector{b, fresh_sizes(b)}.unique({b, inputs[0]}, axis, sorted));
    }
};

/// (boxes, scores, and optional scalars: the most boxes of a class, the overlap's limit, the lowest score).
struct nonmaxsuppression {
    static constexpr std::string_view name = "nonmaxsuppression";
    bool center_point_box = false;
    /// Without it, and with fixed sizes, rows of zeros fill the result up to one for each score.
    bool use_dyn_output = false;

    static auto reflect(auto& self) {
        return fields(field("center_point_box", self.center_point_box), field("use_dyn_output", self.use_dyn_output));
    }

    static void check(const input_shapes& inputs) {
        inputs.expect_count(2, 5);
        expect_rank(inputs, 0, 3);
        expect_rank(inputs, 1, 3);
        const std::vector<expr>& boxes = inputs[0].dims();
        inputs.require(both(equal(boxes[0], inputs[1].dims()[0]), equal(boxes[1], inputs[1].dims()[2])), "the scores ",
                       inputs[1], " do not fit the boxes ", inputs[0]);
    }

    static expr most_kept(builder& b, const input_refs& inputs) {
        if (inputs.size() < 3)
            return 0;
        const expr boxes = inputs[0]->dims()[1];
        instruction_ref most = inputs[2];
        if (!most->is_literal() || !is_integer(most->type()))
            most = clamp(term{b, most}.to(int64_type), 0, boxes).get();
        return max(read_fresh_sizes(b, most).at(0), 0);
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const auto scalar = [&](std::size_t i) {
            return term{b, i < inputs.size() ? inputs[i] : b.scalar(float_type, 0)}.to(float_type).reshaped({});
        };
        const term scores = term{b, inputs[1]}.to(float_type);
        // A lowest score of 0 or less drops nothing.
        const term is_dropped = term::call("logical_and", {scalar(4) > 0, scores < scalar(4)});
        const term kept = selector{b, fresh_sizes(b)}.suppress({{b, inputs[0]},
                                                                center_point_box,
                                                                scores,
                                                                term::call("not", {is_dropped}),
                                                                most_kept(b, inputs),
                                                                scalar(3)});
        const bool is_cut = use_dyn_output || inputs[0]->get_shape().dynamic() || inputs[1]->get_shape().dynamic();
        return is_cut ? kept.get() : pad_to(b, kept.get(), {product(scores.dims()), 3});
    }
};

const op_registration registered{expanding<topk>{}, expanding<nonzero>{}, expanding<unique>{},
                                 expanding<nonmaxsuppression>{}};

} // namespace
} // namespace ingot::op
