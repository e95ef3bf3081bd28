#include "targets/gpu/map/flat_walk.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

/// Has an element for each thread of a walk with a repeated axis.
std::vector<expr> dims_of_threads(const flat_walk& walk, std::size_t axis) {
    std::vector<expr> dims = walk.dims;
    dims[axis] = ceil_div(dims[axis], walk.repeats);
    dims.back() = dims.back() / walk.lanes;
    return dims;
}

void generate_stacks(const block& here, const expr& number, const flat_walk& walk, std::size_t axis) {
    const std::vector<expr> dims = dims_of_threads(walk, axis);
    const expr own = number * here.threads + here.thread;
    here.when(less(own, product(dims)), [&] {
        tensor_index first = delinearize(here.indices().bind(own, product(dims)), dims);
        for (std::size_t d = 0; d < dims.size(); ++d)
            first[d] = dims[d] == 1 ? 0 : here.indices().bind(first[d], dims[d]);
        first.back() = first.back() * walk.lanes + codegen::index_values::lane(walk.lanes);
        const auto along = [&](int i) { return first[axis] * walk.repeats + i; };
        std::vector<tensor_index> indices(walk.repeats, first);
        for (int i = 0; i < walk.repeats; ++i)
            indices[i][axis] = here.clamp(along(i), walk.dims[axis]);
        here.body->with_late_faults([&] { std::ranges::for_each(indices, walk.compute); });
        for (int i = 0; i < walk.repeats; ++i)
            here.when(i == 0 ? 1 : less(along(i), walk.dims[axis]), [&] { walk.store(indices[i]); });
    });
}

expr blocks_for(const flat_walk& walk, int threads) {
    if (walk.repeated_axis)
        return ceil_div(product(dims_of_threads(walk, *walk.repeated_axis)), threads);
    return ceil_div(product(walk.dims), threads * walk.lanes * walk.repeats);
}

/// `number` counts from the walk's first block.
void generate_walk(const block& here, const expr& number, const flat_walk& walk) {
    const expr total = product(walk.dims);
    const expr vectors = total / walk.lanes;
    const auto vector = [&](int i) { return (number * walk.repeats + i) * here.threads + here.thread; };
    here.when(less(vector(0), vectors), [&] {
        std::vector<tensor_index> indices;
        for (int i = 0; i < walk.repeats; ++i) {
            const expr element = here.clamp(vector(i), vectors) * walk.lanes + codegen::index_values::lane(walk.lanes);
            indices.push_back(delinearize(element, walk.dims));
        }
        if (walk.compute)
            here.body->with_late_faults([&] { std::ranges::for_each(indices, walk.compute); });
        for (int i = 0; i < walk.repeats; ++i)
            here.when(i == 0 ? 1 : less(vector(i), vectors), [&] { walk.store(indices[i]); });
    });
    here.when(both(equal(number, 0), less(here.thread, total % walk.lanes)),
              [&] { walk.store(delinearize(here.clamp(vectors * walk.lanes + here.thread, total), walk.dims)); });
}

} // namespace

expr generate_walks(const chip& target, codegen::emitter& body, const expr& first_block,
                    const std::vector<flat_walk>& walks) {
    const int threads = body.code().threads();
    const int cluster = body.code().cluster();
    std::vector<expr> starts{first_block};
    for (const flat_walk& walk : walks)
        starts.push_back(starts.back() + blocks_for(walk, threads));
    expr blocks = ceil_div(starts.back(), cluster) * cluster;

    const block here{target, body, threads, blocks};
    for (std::size_t i = 0; i < walks.size(); ++i) {
        const expr count = starts[i + 1] - starts[i];
        if (count == 0)
            continue;
        here.when(both(less_equal(starts[i], here.number), less(here.number, starts[i + 1])), [&] {
            const expr number = here.indices().bind(here.indices().evaluate(here.number - starts[i]), count);
            if (const std::optional<std::size_t> axis = walks[i].repeated_axis)
                generate_stacks(here, number, walks[i], *axis);
            else
                generate_walk(here, number, walks[i]);
        });
    }
    return blocks;
}

} // namespace ingot::gpu
