#include "targets/codegen/accesses.hpp"

#include "src/ops/primitives.hpp"
#include "targets/codegen/index_values.hpp"

#include <algorithm>

namespace ingot::codegen {
namespace {

expr looked_up() { return expr::symbol("@found"); }

/// Follows elements back to the body's inputs, as the emitter will.
class read_walk {
public:
    explicit read_walk(const fused_kernel& source) : source_(&source) {}

    void visit(instruction_ref ins, const tensor_index& index) {
        std::vector<tensor_index>& seen = seen_[ins];
        if (source_->domain().is_placed(ins) || std::ranges::find(seen, index) != seen.end())
            return;
        seen.push_back(index);
        pending_.emplace_back(ins, index);
    }

    accesses finish() {
        accesses touched;
        while (!pending_.empty()) {
            const auto [ins, index] = std::move(pending_.back());
            pending_.pop_back();
            if (ins->is_parameter())
                touched.push_back({ins, source_->input_offset(source_->input_number(ins), index)});
            else if (ins->inputs().empty())
                touched.push_back({ins, linearize(index, ins->dims())});
            else if (ins->get_operator().is_view())
                visit_sources(ins, index);
            else
                for (instruction_ref input : ins->inputs())
                    visit(input, index);
        }
        return touched;
    }

private:
    void visit_sources(instruction_ref view, const tensor_index& index) {
        // What a lookup finds changes, by unknown amounts, with whatever its own position changes with.
        const auto lookup = [&](std::size_t input, const tensor_index& at, const expr& extent) {
            visit(view->input(input), at);
            return looked_up() * (linearize(at, view->input(input)->dims()) + 1) % extent;
        };
        const std::vector<shape> inputs = view->input_shapes();
        const index_map map = view->get_operator().source_of({inputs, view->get_shape(), index, lookup});
        for (const index_source& from : map.sources)
            if (!refuted(from.when))
                visit(view->input(from.input), from.index);
    }

    const fused_kernel* source_;
    std::unordered_map<instruction_ref, std::vector<tensor_index>> seen_;
    std::vector<std::pair<instruction_ref, tensor_index>> pending_;
};

} // namespace

bool element_access::depends_on_data() const { return offset.depends_on(looked_up()); }

int lanes_per_element(const expr& offset, int lanes) {
    const expr lane = index_values::lane(lanes);
    for (int r = 2; r < lanes && lanes % r == 0 && offset.depends_on(lane); r *= 2)
        if (!(offset - lane / r).depends_on(lane))
            return r;
    return 0;
}

accesses reads_for(const fused_kernel& source, instruction_ref ins, const tensor_index& index) {
    read_walk walk(source);
    walk.visit(ins, index);
    return walk.finish();
}

accesses accesses_of(const fused_kernel& source, const tensor_index& at) {
    const kernel_domain& domain = source.domain();
    read_walk walk(source);
    for (instruction_ref ins : source.body().instructions()) {
        if (ins->is<op::reduce>())
            walk.visit(ins->input(0), at);
        else if (domain.is_placed(ins) && is_elementwise(ins))
            for (instruction_ref input : ins->inputs())
                walk.visit(input, domain.index_of(ins, at));
    }
    for (instruction_ref output : source.outputs())
        walk.visit(output, at);

    accesses touched = walk.finish();
    for (std::size_t i = 0; i < source.outputs().size(); ++i) {
        instruction_ref output = source.outputs()[i];
        touched.push_back({output, source.output_offset(i, domain.index_of(output, at)), i});
    }
    return touched;
}

} // namespace ingot::codegen
