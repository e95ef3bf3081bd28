#include "targets/cpu/loops.hpp"

namespace ingot::cpu {
namespace {

/// The vector instructions in one block: a few microseconds, which is worth handing to another thread.
constexpr std::int64_t block_cost = 16384;

template <class Counter>
loop_body<Counter> carrying_nothing(const std::function<void(const Counter&)>& body) {
    return [&body](const Counter& i, const kernel::values&) {
        body(i);
        return kernel::values{};
    };
}

kernel::values update_when(codegen::emitter& e, const expr& condition, const kernel::values& carried,
                           const std::function<kernel::values()>& update) {
    if (condition.is_constant())
        return proved(condition) ? update() : carried;
    return e.code().branch(e.indices().test(condition), update, [&] { return carried; });
}

kernel::values nest_from(codegen::emitter& e, const std::vector<expr>& dims, const tensor_index& outer,
                         const kernel::values& carried, const loop_body<tensor_index>& body) {
    if (outer.size() == dims.size())
        return body(outer, carried);
    const expr& extent = dims[outer.size()];
    return loop(e, {0, extent}, extent, carried, [&](const expr& i, const kernel::values& inner) {
        tensor_index index = outer;
        index.push_back(i);
        return nest_from(e, dims, index, inner, body);
    });
}

} // namespace

expr hold(codegen::emitter& e, const expr& value, const expr& extent) {
    return value.is_constant() ? value : e.indices().bind(e.indices().evaluate(value), extent);
}

void when(codegen::emitter& e, const expr& condition, const std::function<void()>& body) {
    update_when(e, condition, {}, [&] {
        body();
        return kernel::values{};
    });
}

kernel::values loop(codegen::emitter& e, const index_range& range, const expr& extent, const kernel::values& carried,
                    const loop_body<expr>& body) {
    if (extent == 0 || proved(less_equal(range.end, range.begin)))
        return carried;
    if (range.end - range.begin == 1)
        return body(hold(e, range.begin, extent), carried);
    codegen::index_values& indices = e.indices();
    return e.code().loop(
        indices.evaluate(range.begin), indices.evaluate(range.end), 1, carried,
        [&](const kernel::value& i, const kernel::values& inner) { return body(indices.bind(i, extent), inner); });
}

void loop(codegen::emitter& e, const index_range& range, const expr& extent,
          const std::function<void(const expr& i)>& body) {
    loop(e, range, extent, {}, carrying_nothing(body));
}

kernel::values loop_nest(codegen::emitter& e, const std::vector<expr>& dims, const kernel::values& carried,
                         const loop_body<tensor_index>& body) {
    return nest_from(e, dims, {}, carried, body);
}

kernel::values loop_steps(codegen::emitter& e, const vector_line& line, const index_range& steps,
                          const kernel::values& carried, const loop_body<vector_step>& body) {
    const expr lane = codegen::index_values::lane(line.lanes);
    const expr whole = line.length / line.lanes;
    const expr left_over = line.length % line.lanes;
    const expr end = steps.end == line.steps() ? whole : min(steps.end, whole);
    kernel::values after = loop(e, {steps.begin, left_over == 0 ? steps.end : end}, whole, carried,
                                [&](const expr& number, const kernel::values& inner) {
                                    return body({number, number * line.lanes + lane}, inner);
                                });
    if (left_over == 0)
        return after;
    return update_when(e, less(whole, steps.end), after,
                       [&] { return body({whole, whole * line.lanes + lane, less(lane, left_over)}, after); });
}

void loop_steps(codegen::emitter& e, const vector_line& line, const index_range& steps,
                const std::function<void(const vector_step&)>& body) {
    loop_steps(e, line, steps, {}, carrying_nothing(body));
}

expr share_out(codegen::emitter& e, const std::vector<expr>& dims, const expr& cost,
               const std::function<void(const tensor_index& outer, const index_range& run)>& body) {
    const expr total = product(dims);
    if (total == 0)
        return 0;
    const std::vector<expr> outer_dims(dims.begin(), dims.end() - 1);
    const expr& length = dims.back();
    const expr per_block = max(block_cost / max(cost, 1), 1);
    expr blocks = ceil_div(total, per_block);
    if (blocks == 1) {
        loop_nest(e, outer_dims, {},
                  carrying_nothing<tensor_index>([&](const tensor_index& outer) { body(outer, {0, length}); }));
        return 1;
    }

    codegen::index_values& indices = e.indices();
    const expr begin = hold(e, indices.bind(e.code().first_block(), blocks) * per_block, total);
    const expr end = hold(e, min(indices.bind(e.code().end_block(), blocks + 1) * per_block, total), total + 1);
    const expr lines = product(outer_dims);
    const index_range own_lines = lines == 1 ? index_range{0, 1} : index_range{begin / length, ceil_div(end, length)};
    loop(e, own_lines, lines, [&](const expr& line) {
        tensor_index outer = delinearize(line, outer_dims);
        for (std::size_t i = 0; i < outer.size(); ++i)
            outer[i] = hold(e, outer[i], outer_dims[i]);
        if (length == 1)
            body(outer, {0, 1});
        else
            body(outer, {hold(e, max(begin - line * length, 0), length),
                         hold(e, min(end - line * length, length), length + 1)});
    });
    return blocks;
}

} // namespace ingot::cpu
