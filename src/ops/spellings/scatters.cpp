// The scatters under MIGraphX's names, which end in the reduction.

#include "src/ops/expansion.hpp"

namespace ingot::op {
namespace {

struct scatter {
    std::string reduction;
    std::int64_t axis = 0;
    bool skip_out_of_bounds = false;

    std::string name() const { return "scatter_" + reduction; }
    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("skip_out_of_bounds", self.skip_out_of_bounds));
    }

    static void check(const input_shapes& inputs) {
        inputs.expect_count(3);
        input_of(inputs, 1, type_class::integers);
        expect_rank(inputs, 1, inputs[0].ndim());
        expect_rank(inputs, 2, inputs[0].ndim());
    }

    /// There may be more updates than indices.
    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const operation plain = make_op("scatter_elements", {{"axis", axis}, {"reduction", reduction}});
        if (!skip_out_of_bounds)
            return b.add(plain, inputs[0], inputs[1], crop_to(b, inputs[2], inputs[1]->dims()));

        // What is out of bounds goes to one more element along the axis, which is then dropped.
        const std::vector<expr> dims = inputs[0]->dims();
        const std::size_t along = normalize_axis(axis, dims.size());
        std::vector<expr> used = inputs[1]->dims();
        std::vector<expr> longer = dims;
        for (std::size_t d = 0; d < dims.size(); ++d) {
            if (d == along)
                longer[d] = dims[d] + 1;
            else
                used[d] = min(used[d], dims[d]);
        }
        const term given = term{b, crop_to(b, inputs[1], used)}.to(int64_type);
        const term index = where(given < 0, given + dims[along], given);
        const term target = where(index < 0, dims[along], min(index, dims[along]));
        return crop_to(b, b.add(plain, pad_to(b, inputs[0], longer), target.get(), crop_to(b, inputs[2], used)), dims);
    }
};

struct scatter_by_coordinates {
    std::string reduction;

    std::string name() const { return "scatternd_" + reduction; }
    static void check(const input_shapes& inputs) { inputs.expect_count(3); }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        return b.add(make_op("scatternd", {{"reduction", reduction}}), inputs);
    }
};

op_registration scatters(const char* reduction) {
    return {composite<scatter>{{reduction}}, composite<scatter_by_coordinates>{{reduction}}};
}

const op_registration registered[] = {scatters("none"), scatters("add"), scatters("mul"), scatters("max"),
                                      scatters("min")};

} // namespace
} // namespace ingot::op
