// A block owns a range of the result along the axis. It copies the data there, then reads all targets, and applies the
// updates that fall in its range in their order. So no two threads write one element, and the result repeats.
#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/shape_rules.hpp"
#include "targets/codegen/arithmetic.hpp"
#include "targets/codegen/ordering.hpp"
#include "targets/cpu/ordering.hpp"
#include "targets/cpu/sweep.hpp"

namespace ingot::cpu {
namespace {

using codegen::position;
using kernel::value;

class scatter_generator {
public:
    explicit scatter_generator(codegen::emitter& e)
        : e_(&e), core_(e.source().domain().cores().front()), axis_(codegen::ordering_axis(core_)),
          length_(core_->dims()[axis_]), count_(core_->input(2)->dims()[axis_]),
          inner_(op::sublist(core_->dims(), axis_ + 1)), lanes_(native_lanes(e.code().target())),
          shares_targets_(product(op::sublist(core_->input(1)->dims(), axis_ + 1)) == 1) {}

    expr generate() {
        // Every range reads all targets, so there are only as many as keeps that a small part of the work.
        constexpr std::int64_t work_for_target = 4;
        constexpr std::int64_t least_work = 8192;
        const expr width = product(inner_);
        const expr targets = shares_targets_ ? count_ : count_ * width;
        const expr work =
            2 * (ceil_div(length_ * width, lanes_) + (shares_targets_ ? count_ * ceil_div(width, lanes_) : targets));
        const expr ranges = max(min(work / max(work_for_target * targets, least_work), length_), 1);
        const expr share = ceil_div(length_, ranges);
        const std::vector<expr> dims = op::join(op::sublist(core_->dims(), 0, axis_), std::vector{ranges});
        return share_out(*e_, dims, work / ranges, [&](const tensor_index& outer, const index_range& run) {
            const index_range own{hold(*e_, min(run.begin * share, length_), length_ + 1),
                                  hold(*e_, min(run.end * share, length_), length_ + 1)};
            copy(outer, own);
            loop(*e_, {0, count_}, count_, [&](const expr& update) { apply(outer, own, update); });
        });
    }

private:
    tensor_index index(const tensor_index& outer, const expr& along, const expr& element) const {
        return op::join(outer, tensor_index{along}, delinearize(element, inner_));
    }

    void write(const position& at, const value& x) const {
        e_->define(core_, at, x);
        e_->store(0, at);
    }

    value read(const position& at) const {
        codegen::index_values& indices = e_->indices();
        const expr offset = e_->source().output_offset(0, at.index);
        const codegen::lane_pattern pattern = indices.pattern_of(offset);
        const kernel::buffer result = e_->output_buffer(0);
        const value mask = indices.mask(at.valid);
        return codegen::widen(pattern.consecutive
                                  ? result.load(indices.evaluate(pattern.first), pattern.lanes, {.mask = mask})
                                  : result.gather(indices.evaluate(offset), mask));
    }

    void copy(const tensor_index& outer, const index_range& own) const {
        const expr width = product(inner_);
        const vector_line line{(own.end - own.begin) * width, lanes_};
        const std::vector<expr> dims = op::sublist(core_->dims(), axis_);
        loop_steps(*e_, line, line.all(), [&](const vector_step& step) {
            const expr first = hold(*e_, own.begin * width + step.number * lanes_, length_ * width);
            const position at{op::join(outer, delinearize(first + codegen::index_values::lane(lanes_), dims)),
                              step.valid};
            write(at, e_->compute_stored(core_->input(0), at));
        });
    }

    void apply(const tensor_index& outer, const index_range& own, const expr& update) const {
        const auto at_target = [&](const expr& element, const std::function<void(const expr&)>& body) {
            tensor_index at = index(outer, update, element);
            for (std::size_t d = 0; d < at.size(); ++d)
                at[d] = core_->input(1)->dims()[d] == 1 ? 0 : at[d];
            const value target = e_->compute(core_->input(1), {at});
            codegen::index_values& indices = e_->indices();
            e_->code().when((target >= indices.evaluate(own.begin)) & (target < indices.evaluate(own.end)),
                            [&] { body(indices.bind(target, length_)); });
        };
        const auto combine = [&](const expr& target, const expr& element, const expr& valid) {
            const auto& how = core_->as<op::scatter_along>();
            const position from{index(outer, update, element), valid};
            const position to{index(outer, target, element), valid};
            write(to, how.replaces() ? e_->compute_stored(core_->input(2), from)
                                     : codegen::scan_combine(how.kind(), read(to), e_->compute(core_->input(2), from)));
        };
        const expr width = product(inner_);
        if (shares_targets_ && width != 1) {
            const vector_line line{width, lanes_};
            at_target(0, [&](const expr& target) {
                loop_steps(*e_, line, line.all(),
                           [&](const vector_step& step) { combine(target, step.element, step.valid); });
            });
            return;
        }
        loop(*e_, {0, width}, width,
             [&](const expr& i) { at_target(i, [&](const expr& target) { combine(target, i, 1); }); });
    }

    codegen::emitter* e_;
    instruction_ref core_;
    std::size_t axis_;
    expr length_;
    expr count_;
    std::vector<expr> inner_;
    int lanes_;
    /// All elements that follow one another after the axis have one target.
    bool shares_targets_;
};

} // namespace

expr generate_scatter(codegen::emitter& e) { return scatter_generator{e}.generate(); }

} // namespace ingot::cpu
