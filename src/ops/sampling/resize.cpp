#include "src/ops/expansion.hpp"
#include "src/ops/sampling/resizer.hpp"

namespace ingot::op {
namespace {

/// Has a size or a scale for every dimension. A second input may give them: integers are sizes, and floats scales.
struct resize {
    static constexpr std::string_view name = "resize";
    std::vector<float> scales;
    std::vector<expr> sizes;
    std::string nearest_mode = "floor";
    std::string mode = "nearest";
    std::string transform = "half_pixel";
    double cubic_coeff_a = -0.75;

    static auto reflect(auto& self) {
        return fields(field("scales", self.scales), field("sizes", self.sizes),
                      field("nearest_mode", self.nearest_mode), field("mode", self.mode),
                      field("coordinate_transformation_mode", self.transform),
                      field("cubic_coeff_a", self.cubic_coeff_a));
    }

    void check(const input_shapes& inputs) const {
        inputs.expect_count(1, 2);
        const std::size_t rank = input_of(inputs, 0).ndim();
        expect_choice("mode", mode, {"nearest", "linear", "cubic"});
        expect_choice("nearest_mode", nearest_mode, {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
        expect_choice("coordinate_transformation_mode", transform,
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                       "tf_half_pixel_for_nn"});
        const bool fits = inputs.size() == 2
                              ? input_of(inputs, 1, type_class::numbers).dims() == std::vector<expr>{rank}
                              : sizes.empty() != scales.empty() && sizes.size() + scales.size() == rank;
        if (!fits)
            fail("it needs either scales or sizes, one for each dimension of ", inputs[0]);
    }

    /// The scale that follows from a size is rounded to float32 too.
    static resized_axis sized(builder& b, std::size_t d, const expr& from, const expr& to) {
        if (from == to)
            return {d, from, to};
        if (from.is_constant() && to.is_constant())
            return {d, from, to,
                    static_cast<float>(to.constant()) / static_cast<float>(std::max<std::int64_t>(from.constant(), 1))};
        const term scale = term{b, b.scalar(float_type, 1)} * to / from;
        return {.axis = d, .from = from, .to = to, .given = scale.to(double_type)};
    }

    std::vector<resized_axis> axes_of(builder& b, const input_refs& inputs) const {
        const std::vector<expr> dims = inputs[0]->dims();
        const bool by_input = inputs.size() == 2;
        const bool by_size = by_input ? is_integer(inputs[1]->type()) : scales.empty();
        const std::vector<expr> wanted = by_input && by_size ? read_fresh_sizes(b, inputs[1]) : sizes;
        std::vector<resized_axis> axes;
        for (std::size_t d = 0; d < dims.size(); ++d) {
            if (by_size) {
                axes.push_back(sized(b, d, dims[d], wanted[d]));
            } else if (by_input && !inputs[1]->is_literal()) {
                const term scale = term{b, inputs[1]}.slice(0, d, d + 1).reshaped({}).to(float_type);
                axes.push_back({.axis = d,
                                .from = dims[d],
                                .to = scaled_length(fresh_sizes(b), dims[d], scale),
                                .given = scale.to(double_type)});
            } else {
                const float scale = by_input ? inputs[1]->get_literal().at<float>(d) : scales[d];
                axes.push_back({d, dims[d], scaled_length(b, fresh_sizes(b), dims[d], scale), scale});
            }
            axes.back().in_double = true;
        }
        return axes;
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        const resizer settings{.mode = mode,
                               .transform = transform,
                               .rounding = nearest_mode,
                               .cubic_slope = cubic_coeff_a,
                               .axes = axes_of(b, inputs)};
        return settings.build(b, {b, inputs[0]}).to(inputs[0]->type()).get();
    }
};

const op_registration registered{expanding<resize>{}};

} // namespace
} // namespace ingot::op
