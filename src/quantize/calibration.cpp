#include "src/quantize/calibration.hpp"

#include "src/ops/term.hpp"

#include <ingot/program.hpp>

#include <algorithm>
#include <cmath>

namespace ingot::quantizing {
namespace {

/// Adds what is to be known of a group's activation, which is `x` in float32.
using probe = std::function<std::vector<instruction_ref>(builder& b, std::size_t group, instruction_ref x)>;
/// Takes what a group's probe gave for one sample.
using collector = std::function<void(std::size_t group, const std::vector<std::vector<double>>& results)>;

/// The module with the probes' results as its outputs.
program observer_of(const module& observed, const std::vector<readers>& groups, const probe& add_probe) {
    program observer{observed};
    module& m = *observer.get_main_module();
    instruction_map copies;
    const std::vector<instruction_ref> in_order = m.instructions();
    for (instruction_ref ins : observed.instructions())
        copies.emplace(ins, in_order.at(copies.size()));

    m.remove_instruction(*std::ranges::find_if(in_order, &instruction::is_return));
    builder b{m};
    std::vector<instruction_ref> results;
    for (std::size_t i = 0; i < groups.size(); ++i)
        std::ranges::copy(add_probe(b, i, b.convert(copies.at(groups[i].activation()), float_type)),
                          std::back_inserter(results));
    m.add_return(results);
    return observer;
}

void observe(const module& m, const std::vector<readers>& groups, sample_runner& samples, const probe& add_probe,
             const collector& collect) {
    if (groups.empty()) {
        samples.skip();
        return;
    }
    samples.run(observer_of(m, groups, add_probe), [&](std::size_t number, const std::vector<argument>& results) {
        const std::size_t each = results.size() / groups.size();
        for (std::size_t i = 0; i < groups.size(); ++i) {
            std::vector<std::vector<double>> own;
            for (const argument& result : std::span{results}.subspan(i * each, each)) {
                own.push_back(result.reals());
                // The maximum of no rows is -infinity.
                if (!std::ranges::all_of(own.back(), [](double x) { return x < HUGE_VAL; }))
                    fail("calibration sample ", number, " gives NaN or an infinity to ",
                         groups[i].first_reader()->describe(), "; mend the sample, or leave that out with keep_fp32");
            }
            collect(i, own);
        }
    });
}

void add_to(std::vector<double>& totals, const std::vector<double>& more) {
    totals.resize(more.size());
    std::ranges::transform(totals, more, totals.begin(), std::plus{});
}

} // namespace

bool activation_range::has_uneven_rows() const { return std::ranges::max(largest) * rows > 3 * row_total; }

std::vector<activation_range> measure_ranges(const module& m, const std::vector<readers>& groups,
                                             sample_runner& samples) {
    const auto maxima = [&](builder& b, std::size_t i, instruction_ref x) {
        const bool is_dot = groups[i].is_by_channel();
        op::reduce by_channel{op::reduce_kind::sum, op::axes_between(0, x->dims().size())};
        const std::size_t channels = is_dot ? x->dims().size() - 1 : 1;
        by_channel.axes.erase(by_channel.axes.begin() + static_cast<std::ptrdiff_t>(channels));
        // No sum of squares must overflow.
        const op::term bounded = clamp(op::term{b, x}, -0x1p40, 0x1p40);
        instruction_ref count = op::sizes_as_tensor(b, shape{int64_type, {1}}, {x->get_shape().element_count()});
        x = b.elementwise("abs", {x});
        const std::size_t reduced = x->dims().size() - (is_dot ? 1 : 0);
        instruction_ref largest = b.add(op::reduce{op::reduce_kind::max, op::axes_between(0, reduced)}, x);
        return std::vector{largest, is_dot ? b.add(op::reduce{op::reduce_kind::max, {-1}}, x) : largest,
                           bounded.then(by_channel).get(), (bounded * bounded).then(by_channel).get(), count};
    };
    std::vector<activation_range> ranges(groups.size());
    observe(m, groups, samples, maxima, [&](std::size_t i, const std::vector<std::vector<double>>& results) {
        activation_range& range = ranges[i];
        range.largest.resize(results[0].size());
        std::ranges::transform(range.largest, results[0], range.largest.begin(), std::ranges::max);
        for (const double in_row : results[1]) {
            range.row_total += in_row;
            ++range.rows;
        }
        add_to(range.sums, results[2]);
        add_to(range.squares, results[3]);
        range.count += results[4][0] / static_cast<double>(results[2].size());
    });
    return ranges;
}

std::vector<double> best_clipping(const module& m, const std::vector<readers>& groups,
                                  const std::vector<std::vector<double>>& steps, sample_runner& samples) {
    // Rounding errors cancel in a product's sum, but clipping always takes from the largest terms.
    constexpr double clipping_weight = 4;
    std::vector<double> shares(16);
    for (std::size_t i = 0; i < shares.size(); ++i)
        shares[i] = std::exp2(-static_cast<double>(i) / 5);

    const auto squared_errors = [&](builder& b, std::size_t i, instruction_ref x) {
        const auto apply = [&](std::string_view name, auto... inputs) { return b.elementwise(name, {inputs...}); };
        const auto list = [&](const std::vector<double>& values) {
            return b.constant(literal{shape{float_type, {values.size()}}, values});
        };
        std::vector<expr> dims = x->dims();
        dims.emplace_back(1);
        instruction_ref share = list(shares);
        instruction_ref wanted = apply("div", b.reshape(apply("div", apply("abs", x), list(steps[i])), dims), share);
        instruction_ref kept = apply("min", wanted, b.scalar(float_type, largest_code(int8_type)));
        instruction_ref rounded = apply("sub", kept, apply("nearbyint", kept));
        instruction_ref clipped = apply("mul", apply("sub", wanted, kept), b.scalar(float_type, clipping_weight));
        instruction_ref error = apply("mul", apply("add", apply("abs", rounded), clipped), share);
        // Summing the channels first gives every thread of a GPU rows of its own.
        const op::reduce over_channels{op::reduce_kind::sum, {groups[i].is_by_channel() ? -2 : 1}};
        const op::reduce over_x{op::reduce_kind::sum, op::axes_between(0, x->dims().size())};
        return std::vector{b.add(over_x, b.add(over_channels, apply("mul", error, error)))};
    };
    std::vector<std::vector<double>> errors(groups.size());
    observe(m, groups, samples, squared_errors,
            [&](std::size_t i, const std::vector<std::vector<double>>& results) { add_to(errors[i], results[0]); });

    std::vector<double> best;
    for (const std::vector<double>& each : errors)
        best.push_back(shares[static_cast<std::size_t>(std::ranges::min_element(each) - each.begin())]);
    return best;
}

std::vector<second_moments> measure_moments(const module& m, const std::vector<readers>& groups,
                                            sample_runner& samples) {
    std::vector<second_moments> moments;
    for (const readers& group : groups)
        moments.emplace_back(static_cast<std::size_t>(group.first().weights->dims()[0].constant()));

    const auto products = [&](builder& b, std::size_t i, instruction_ref x) {
        const expr rows = product(std::span{x->dims()}.first(x->dims().size() - 1));
        const expr blocks = moments[i].blocks();
        const expr block = moments[i].block;
        x = op::pad_to(b, b.reshape(x, {rows, x->dims().back()}), {rows, blocks * block});
        x = b.reshape(x, {rows, blocks, block});
        return std::vector{b.add(op::dot{}, b.transpose(x, {1, 2, 0}), b.transpose(x, {1, 0, 2})),
                           op::sizes_as_tensor(b, shape{int64_type, {1}}, {rows})};
    };
    observe(m, groups, samples, products, [&](std::size_t i, const std::vector<std::vector<double>>& results) {
        std::ranges::transform(moments[i].sums, results[0], moments[i].sums.begin(),
                               [](float sum, double more) { return static_cast<float>(sum + more); });
        moments[i].rows += results[1][0];
    });
    return moments;
}

} // namespace ingot::quantizing
