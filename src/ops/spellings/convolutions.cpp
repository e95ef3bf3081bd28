// MIGraphX's spellings of the convolutions.

#include "src/ops/expansion.hpp"
#include "src/ops/window.hpp"

namespace ingot::op {
namespace {

struct window_attributes {
    std::vector<expr> padding;
    integer_list stride;
    integer_list dilation;
    std::string padding_mode = "default";

    static auto reflect(auto& self) {
        return fields(field("padding", self.padding), field("stride", self.stride), field("dilation", self.dilation),
                      field("padding_mode", self.padding_mode));
    }

    void check(const input_shapes& inputs) const {
        inputs.expect_count(2);
        expect_choice("padding_mode", padding_mode, {"default", "same_lower", "same_upper"});
        if (input_of(inputs, 1).ndim() < 3)
            fail("the weights are ", inputs[1], " but must have at least 3 dimensions");
        expect_rank(inputs, 0, inputs[1].ndim());
    }

    std::vector<expr> padding_for(const input_refs& inputs) const {
        if (padding_mode == "default")
            return padding;
        return sliding_window{sublist(inputs[1]->dims(), 2), {}, stride, dilation}.same_padding(
            sublist(inputs[0]->dims(), 2), padding_mode == "same_upper");
    }
};

/// Expands at once, since the passes ahead of `decompose` look for the products by name.
struct spelled_convolution : window_attributes {
    std::string_view op;
    std::int64_t group = 1;

    std::string_view name() const { return op; }
    static auto reflect(auto& self) {
        return std::tuple_cat(window_attributes::reflect(self), fields(field("group", self.group)));
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const bool backwards = op == "convolution_backwards";
        if (backwards && padding_mode != "default")
            fail("it has no 'padding_mode' but the default; give the amounts in 'padding'");
        return b.add(
            make_op(backwards ? "transposed_convolution" : op,
                    {{"padding", padding_for(inputs)}, {"stride", stride}, {"dilation", dilation}, {"group", group}}),
            inputs);
    }
};

/// (one image, weights) gives a row for each window, with the elements that the weights would multiply.
struct im2col : window_attributes {
    static constexpr std::string_view name = "im2col";

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::vector<expr> filter = sublist(inputs[1]->dims(), 1);
        const sliding_window window{sublist(filter, 1), padding_for(inputs), stride, dilation};
        const expr rows = product(window.checked_positions(shapes_of(inputs)));
        const term windows{b, window.unfolded(b, inputs[0], 0, 0)};
        return windows.reshaped({filter[0], rows, product(sublist(filter, 1))})
            .then(transpose{{1, 0, 2}})
            .reshaped({rows, product(filter)})
            .get();
    }
};

operation convolution_named(std::string_view name) { return expanding<spelled_convolution>{{.op = name}}; }

const op_registration registered{convolution_named("convolution_backwards"), composite<im2col>{}};

const op_respelling respelled[] = {respell(convolution_named("convolution"), "padding_mode"),
                                   respell(convolution_named("quant_convolution"), "padding_mode")};

} // namespace
} // namespace ingot::op
