#include "targets/codegen/emitter.hpp"

#include "passes/analysis/graph_element.hpp"
#include "src/ops/attention/caches.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/reductions/inline_sum.hpp"
#include "src/runtime/program/host_program.hpp"
#include "targets/codegen/accesses.hpp"
#include "targets/codegen/arithmetic.hpp"
#include "targets/codegen/gates.hpp"
#include "targets/codegen/masks.hpp"
#include "targets/codegen/permuted_access.hpp"
#include <ingot/kernel_math.hpp>

#include <ingot/generate.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ingot::codegen {
namespace {

using kernel::value;

int alignment_at(const expr& offset, element_type type) {
    const auto most = static_cast<std::int64_t>(runtime::buffer_alignment);
    return static_cast<int>(std::gcd(std::gcd(content(offset), most) * static_cast<std::int64_t>(size_of(type)), most));
}

value as_stored(const value& x, element_type type) { return x.type() == type ? x : kernel::convert(x, type); }

value repeat_each(const value& x, int times) {
    std::vector<int> picks;
    for (int lane = 0; lane < x.lanes(); ++lane)
        picks.insert(picks.end(), times, lane);
    return shuffle(x, x, picks);
}

/// On a processor, an element that all lanes share is one scalar, even if only some of the lanes are valid.
position shared_by_lanes(index_values& indices, const kernel::machine& machine, const position& at) {
    const auto has_lanes = [&](const expr& e) { return indices.pattern_of(e).lanes > 1; };
    if (machine.arch != kernel::architecture::host || !has_lanes(at.valid) || std::ranges::any_of(at.index, has_lanes))
        return at;
    return {at.index, less(0, indices.bind(cast(any_lane(indices.test(at.valid)), indices.type()), 2))};
}

/// Empties an optional while it lives.
template <class Optional>
class set_aside {
public:
    explicit set_aside(Optional& place) : place_(&place), kept_(std::exchange(place, std::nullopt)) {}
    set_aside(const set_aside&) = delete;
    set_aside& operator=(const set_aside&) = delete;
    ~set_aside() { *place_ = std::move(kept_); }

private:
    Optional* place_;
    Optional kept_;
};

int lanes_of(const value& maybe) { return maybe.defined() ? maybe.lanes() : 1; }

} // namespace

std::size_t emitter::request_hash::operator()(const request& r) const {
    std::size_t seed = hash_combine(std::hash<instruction_ref>{}(r.ins), r.at.valid.hash());
    for (const expr& each : r.at.index)
        seed = hash_combine(seed, each.hash());
    return seed;
}

emitter::emitter(const fused_kernel& source, kernel::function& f, element_type index_type)
    : source_(&source), code_(&f), quick_(source.has_narrow_results()), indices_(f, index_type, parameters_) {}

kernel::buffer emitter::buffer_for(kernel_parameter::kind what, std::size_t index, element_type type) {
    const auto [entry, is_new] = buffers_.try_emplace({what, index});
    if (is_new) {
        entry->second = code_->add_buffer_parameter(type, what != kernel_parameter::kind::input);
        parameters_.push_back({.what = what, .index = index});
    }
    return entry->second;
}

kernel::buffer emitter::input_buffer(std::size_t input) {
    return buffer_for(kernel_parameter::kind::input, input, source_->body().get_parameters().at(input)->type());
}

kernel::buffer emitter::output_buffer(std::size_t output) {
    return buffer_for(kernel_parameter::kind::output, output, source_->outputs().at(output)->type());
}

kernel::buffer emitter::add_tensor_map(const tma_tensor& tensor) {
    const bool is_input = tensor.what == kernel_parameter::kind::input;
    const element_type type =
        (is_input ? source_->body().get_parameters() : source_->outputs()).at(tensor.index)->type();
    runtime::tensor_map map{.argument = static_cast<std::uint32_t>(parameters_.size()),
                            .rank = static_cast<std::uint32_t>(tensor.sizes.size()),
                            .element_bytes = static_cast<std::uint32_t>(size_of(type)),
                            .rounds_to_tf32 = tensor.rounds_to_tf32};
    for (std::size_t i = 0; i < map.rank; ++i)
        map.box.at(i) = static_cast<std::uint32_t>(tensor.box.at(i));
    tensor_maps_.push_back(map);

    const kernel::buffer parameter = code_->add_tensor_map_parameter(type);
    parameters_.push_back({.what = tensor.what, .index = tensor.index});
    const auto add_number = [&](const expr& number) {
        code_->add_integer_parameter();
        parameters_.push_back({.what = kernel_parameter::kind::size, .size = number});
    };
    add_number(tensor.offset * map.element_bytes);
    std::ranges::for_each(tensor.sizes, add_number);
    for (std::size_t i = 1; i < map.rank; ++i)
        add_number(tensor.strides.at(i) * map.element_bytes);
    return parameter;
}

std::optional<direct_read> emitter::find_direct_read(instruction_ref ins, const position& at) {
    return source_->find_direct_read(ins, at, std::bind_front(&emitter::emit_lookup, this));
}

value emitter::remembered(const request& wanted, const std::function<value()>& make) {
    if (const auto found = known_.find(wanted); found != known_.end() && code_->is_visible(found->second))
        return found->second;
    const value made = make();
    known_.insert_or_assign(wanted, made);
    return made;
}

value emitter::load(std::size_t input, const position& at) {
    const kernel::buffer memory = input_buffer(input);
    const expr offset = source_->input_offset(input, at.index);
    const lane_pattern pattern = indices_.pattern_of(offset);
    const value mask = indices_.mask(at.valid);
    if (pattern.consecutive || (pattern.lanes == 1 && lanes_of(mask) == 1))
        return memory.load(indices_.evaluate(pattern.first), pattern.lanes,
                           {alignment_at(pattern.first, memory.type()), mask});
    if (const int r = lanes_of(mask) == 1 ? lanes_per_element(offset, pattern.lanes) : 0; r != 0) {
        const expr first = offset - index_values::lane(pattern.lanes) / r;
        if (indices_.pattern_of(first).lanes == 1)
            return repeat_each(
                memory.load(indices_.evaluate(first), pattern.lanes / r, {alignment_at(first, memory.type()), mask}),
                r);
    }
    const int lanes = std::max(pattern.lanes, lanes_of(mask));
    return load_scattered(indices_, memory, source_->buffer_sizes().at(input), offset, lanes,
                          mask.defined() ? splat(mask, lanes) : mask);
}

void emitter::with_late_faults(const std::function<void()>& compute) {
    auto outer = std::exchange(late_faults_, std::vector<std::pair<instruction_ref, value>>{});
    compute();
    const auto met = std::exchange(late_faults_, std::move(outer));
    for (const auto& [view, condition] : met.value_or(decltype(met)::value_type{}))
        report_fault(view, condition);
}

void emitter::report_fault(instruction_ref view, const value& condition) {
    const value any = any_lane(condition);
    if (late_faults_) {
        const auto known = std::ranges::find(*late_faults_, view, &std::pair<instruction_ref, value>::first);
        if (known == late_faults_->end())
            late_faults_->emplace_back(view, any);
        else
            known->second = known->second | any;
        return;
    }
    if (!first_fault_.defined()) {
        first_fault_ = code_->add_integer_parameter();
        parameters_.push_back({.what = kernel_parameter::kind::first_fault});
    }
    const auto site = std::ranges::find(fault_sites_, view) - fault_sites_.begin();
    if (site == std::ssize(fault_sites_))
        fault_sites_.push_back(view);
    const kernel::buffer word = buffer_for(kernel_parameter::kind::fault_word, 0, int32_type);
    code_->when(any, [&] { word.store(0, cast(first_fault_ + site, int32_type)); });
}

expr emitter::emit_lookup(instruction_ref view, std::size_t input, const position& at, const expr& extent) {
    // The same position may be looked up for different dimensions, so the extent is part of what is asked.
    request wanted{view, at};
    wanted.at.index.insert(wanted.at.index.end(), {input, extent});
    if (const auto found = lookups_.find(wanted); found != lookups_.end() && code_->is_visible(found->second.second))
        return found->second.first;

    const position shared = shared_by_lanes(indices_, code_->target(), at);
    const value given = cast(emit(view->input(input), shared), int64_type);
    const value limit = indices_.size(extent);
    const value wrapped = is_signed(view->input(input)->type()) ? select(given < 0, given + limit, given) : given;
    const value outside = bitcast(wrapped, uint64_type) >= bitcast(limit, uint64_type);
    report_fault(view, proved(shared.valid) ? outside : outside & indices_.test(shared.valid));
    const value safe = select(outside, 0, wrapped);
    const expr result = indices_.bind(safe, extent);
    lookups_.insert_or_assign(wanted, std::pair{result, safe});
    return result;
}

value emitter::emit_view(instruction_ref ins, const position& at) {
    // A position that is out of range is replaced by 0, which is safe unless the dimension is empty.
    expr readable = at.valid;
    const auto lookup = [&](std::size_t input, const tensor_index& index, const expr& extent) {
        readable = both(readable, less(0, extent));
        return emit_lookup(ins, input, {index, at.valid}, extent);
    };
    index_map map = ins->get_operator().source_of({ins->input_shapes(), ins->get_shape(), at.index, lookup});
    std::erase_if(map.sources, [](const index_source& from) { return refuted(from.when); });

    const bool is_covered = ins->is<op::concat>() || std::ranges::any_of(map.sources, proved, &index_source::when);
    // A masked load gives the zeros of a border by itself, and codes of zero widen to zeros.
    const auto pads_codes = [&] {
        instruction_ref x = ins->input(0);
        return ins->is<op::pad>() && map.sources.size() == 1 && map.fill == 0 && !std::signbit(map.fill) &&
               x->is<op::convert>() && (x->input(0)->type() == int8_type || x->input(0)->type() == fp8e4m3fn_type) &&
               source_->find_direct_read(x->input(0), {map.sources[0].index, at.valid});
    };
    const bool is_zero_outside = !is_covered && (source_->find_direct_read(ins, at) || pads_codes());
    value result;
    if ((!is_covered && !is_zero_outside) || map.sources.empty())
        result = scalar_constant(*code_, fill_argument(shape{ins->type()}, map.fill));
    for (const index_source& from : map.sources) {
        const value x = emit(ins->input(from.input), {from.index, both(readable, from.when)});
        result = result.defined() ? choose(indices_.test(from.when), x, result) : x;
    }
    return result;
}

value emitter::emit_source(instruction_ref ins, const position& at) {
    if (ins->is_parameter())
        return load(source_->input_number(ins), at);
    if (ins->is<op::iota>())
        return cast(indices_.evaluate(at.index.at(0)), int64_type);
    if (ins->is_literal())
        return scalar_constant(*code_, ins->get_literal().get_argument());
    if (ins->is<op::entropy>()) {
        // The cycle counter of some AMD chips has only 20 bits.
        const bool is_amd = code_->target().arch == kernel::architecture::amdgpu && !code_->target().simulated;
        return code_->intrinsic(is_amd ? "llvm.readsteadycounter" : "llvm.readcyclecounter", {{uint64_type}}, {}).at(0);
    }
    const std::vector<expr>& sizes = ins->as<op::sizes>().values;
    value result = code_->integer(int64_type, 0);
    for (std::size_t i = 0; i < sizes.size(); ++i) {
        const value wanted = indices_.test(equal(at.index.at(0), i));
        result = select(wanted, indices_.size(sizes[i]), result);
    }
    return result;
}

void emitter::supply(instruction_ref sum, const value& x) { known_.insert_or_assign({sum, {}}, x); }

value emitter::emit_inline_sum(instruction_ref ins) {
    return remembered({ins, {}}, [&] {
        const set_aside in_loop{late_faults_};
        instruction_ref row = ins->input(0);
        return indices_.loop(row->dims().back(), {code_->zero(float_type)},
                             [&](const expr& i, const kernel::values& sum) {
                                 tensor_index at(row->dims().size());
                                 at.back() = i;
                                 return kernel::values{sum[0] + emit(row, {at})};
                             })[0];
    });
}

value emitter::emit(instruction_ref ins, const position& at) {
    if (refuted(at.valid) || ins->get_shape().element_count() == 0)
        return code_->zero(compute_type(ins->type()));
    if (ins->is<op::inline_sum>())
        return emit_inline_sum(ins);
    return remembered({ins, at}, [&] {
        if (ins->inputs().empty())
            return emit_source(ins, at);
        if (!is_elementwise(ins))
            return emit_view(ins, at);
        if (instruction_ref field = field_converted_by(ins)) {
            const value bytes = emit(field->input(0), at);
            return convert_field(ins, bytes, emit(field->input(1), at));
        }
        if (code_->target().arch == kernel::architecture::host && subtracts_small_integer(ins)) {
            const graph_element code = graph_element{ins, at.index}.input(0);
            if (instruction_ref field = field_converted_by(code.ins)) {
                const value bytes = emit(field->input(0), {code.index, at.valid});
                const value places = emit(field->input(1), {code.index, at.valid});
                return convert_field(code.ins, bytes, places, emit(ins->input(1), at));
            }
        }
        if (instruction_ref gate = quick_ ? gate_in(ins, code_->target()) : nullptr)
            return apply_gate(gate, emit(gate->input(0), at));
        if (selects_one_position(ins)) {
            const value condition = emit(ins->input(0), at);
            const value usual = emit(ins->input(2), at);
            const auto rare = [&] {
                const set_aside in_branch{late_faults_};
                return splat(as_stored(emit(ins->input(1), at), usual.type()), usual.lanes());
            };
            if (condition.lanes() == 1 && usual.lanes() > 1 && usual.type() == ins->type())
                return code_->branch(
                    condition, [&] { return kernel::values{rare()}; }, [&] { return kernel::values{usual}; })[0];
        }
        kernel::values inputs;
        for (instruction_ref input : ins->inputs())
            inputs.push_back(emit(input, at));
        return apply_elementwise(ins, inputs, quick_);
    });
}

emitter::request emitter::request_in(const kernel_domain& domain, instruction_ref ins, const position& at) {
    // A generator defines these. A map's core is computed like any other value, so its loads need the mask.
    const bool is_core =
        ins->is<op::reduce>() || (!is_elementwise(ins) && std::ranges::count(domain.cores(), ins) != 0);
    return {ins, {domain.index_of(ins, at.index), is_core ? 1 : both(at.valid, domain.condition_of(ins, at.index))}};
}

value emitter::emit_in(const kernel_domain& domain, instruction_ref ins, const position& at) {
    if (!domain.is_placed(ins))
        return emit(ins, at);
    const request wanted = request_in(domain, ins, at);
    return remembered(wanted, [&] {
        if (ins->get_operator().is_view())
            return emit_in(domain, ins->input(0), at);
        if (!is_elementwise(ins))
            fail("a kernel uses ", ins->describe(), " before its generator has computed it");
        instruction_ref gate = quick_ ? gate_in(ins, code_->target()) : nullptr;
        if (gate != nullptr && domain.is_placed(gate->input(0)))
            return apply_gate(gate, emit_in(domain, gate->input(0), at));
        const auto value_of = [&](instruction_ref input) {
            return domain.is_placed(input) ? emit_in(domain, input, at) : emit(input, wanted.at);
        };
        if (instruction_ref scaled =
                code_->target().arch != kernel::architecture::host ? scaled_term_of(ins) : nullptr) {
            const value term = widen(value_of(ins->input(ins->input(0) == scaled ? 1 : 0)));
            const value codes = widen(value_of(scaled->input(0)));
            return fma(codes, widen(value_of(scaled->input(1))), term);
        }
        kernel::values inputs;
        std::ranges::transform(ins->inputs(), std::back_inserter(inputs), value_of);
        return apply_elementwise(ins, inputs, quick_);
    });
}

value emitter::compute(instruction_ref ins, const position& at) { return widen(emit(ins, at)); }
value emitter::compute_stored(instruction_ref ins, const position& at) { return as_stored(emit(ins, at), ins->type()); }
value emitter::compute_in_domain(instruction_ref ins, const position& at) {
    return widen(emit_in(source_->domain(), ins, at));
}

value emitter::compute_output(std::size_t output, const position& at) {
    instruction_ref ins = source_->outputs().at(output);
    return as_stored(emit_in(source_->domain(), ins, at), ins->type());
}

void emitter::define(instruction_ref ins, const position& at, const value& x) {
    known_.insert_or_assign(request_in(source_->domain(), ins, at), x);
}

void emitter::store(std::size_t output, const position& at) { store_in(source_->domain(), output, at); }

void emitter::store_in(const kernel_domain& domain, std::size_t output, const position& at) {
    instruction_ref ins = source_->outputs().at(output);
    position element{domain.index_of(ins, at.index), both(at.valid, domain.condition_of(ins, at.index))};
    if (refuted(element.valid) || ins->get_shape().element_count() == 0)
        return;
    if (const auto* rows = ins->get_operator().get_if<op::stored_rows>(); rows != nullptr && ins->inputs().size() > 1) {
        // Rows that do not fit are not written, so a bad start leaves the cache as it was.
        const auto axis = static_cast<std::size_t>(rows->axis);
        const value start = cast(emit(ins->input(1), {{element.index[0]}, element.valid}), int64_type);
        const expr places = max(rows->length - ins->dims()[axis], 0) + 1;
        const value outside = bitcast(start, uint64_type) >= bitcast(indices_.size(places), uint64_type);
        report_fault(ins, proved(element.valid) ? outside : outside & indices_.test(element.valid));
        element.index[axis] = element.index[axis] + indices_.bind(select(outside, 0, start), places);
        element.valid = both(element.valid, equal(indices_.bind(cast(outside, int64_type), 2), 0));
    }
    const value x = as_stored(emit_in(domain, ins, at), ins->type());
    const kernel::buffer memory = output_buffer(output);
    const expr offset = source_->output_offset(output, element.index);
    const lane_pattern pattern = indices_.pattern_of(offset);
    const value mask = indices_.mask(element.valid);
    const int lanes = std::max({pattern.lanes, x.lanes(), lanes_of(mask)});
    if (pattern.consecutive || lanes == 1)
        memory.store(indices_.evaluate(pattern.first), splat(x, lanes), {alignment_at(pattern.first, x.type()), mask});
    else
        store_scattered(indices_, memory, offset, splat(x, lanes), mask.defined() ? splat(mask, lanes) : mask);
}

void emitter::store_positions(const position& at) {
    for (std::size_t i = 0; i < source_->outputs().size(); ++i)
        if (!source_->is_per_row(i))
            store(i, at);
}

void emitter::store_rows(const position& at) {
    for (std::size_t i = 0; i < source_->outputs().size(); ++i)
        if (source_->is_per_row(i))
            store(i, at);
}

void emitter::store_hole(const kernel_domain& padding, const position& at) {
    instruction_ref pad = padding.cores().front();
    known_.insert_or_assign(
        request_in(padding, pad, at),
        scalar_constant(*code_, fill_argument(shape{pad->type()}, pad->as<op::pad>().fill_for(pad->type()))));
    for (std::size_t i = 0; i < source_->outputs().size(); ++i)
        if (padding.is_placed(source_->outputs()[i]))
            store_in(padding, i, at);
}

} // namespace ingot::codegen
