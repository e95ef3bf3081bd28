#include "targets/kernel/state.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

namespace ingot::kernel {
namespace {

constexpr int shared_alignment = 128;

bool is_identifier(const std::string& name) {
    return !name.empty() && std::isdigit(static_cast<unsigned char>(name.front())) == 0 &&
           std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

std::int64_t bits_of_real(element_type type, double x) {
    if (!is_float(type))
        fail("the number ", x, " cannot be a constant of type ", type);
    std::int64_t bits = 0;
    const bool keeps_infinity = std::isinf(x) && format_of(type).has_infinity;
    write_real(type, &bits, x, !keeps_infinity);
    return bits;
}

std::int64_t bits_of_integer(element_type type, std::int64_t x) {
    if (is_float(type))
        fail("an integer constant cannot have type ", type);
    return type == bool_type ? static_cast<std::int64_t>(x != 0) : x;
}

std::int64_t bytes_of_array(element_type type, std::int64_t count) {
    if (count < 0 || !std::in_range<std::int32_t>(count))
        fail("a kernel cannot have an array of ", count, " elements");
    return count * static_cast<std::int64_t>(size_of(type));
}

std::vector<value_type> types_of(const values& all) {
    std::vector<value_type> types(all.size());
    std::ranges::transform(all, types.begin(), type_of);
    return types;
}

values matching(values given, const values& expected, const char* what) {
    if (types_of(given) != types_of(expected))
        fail(what, " gives ", types_of(given), " where ", types_of(expected), " is expected");
    return given;
}

value as_condition(const value& x) {
    if (type_of(x) != value_type{bool_type})
        fail("a condition must be a scalar bool, not ", type_of(x));
    return x;
}

void require_host(const function& f, bool host, const char* what) {
    if ((f.target().arch == architecture::host) != host)
        fail("kernel ", f.name(), " asks for ", what, ", which only a ", host ? "host" : "GPU", " has");
}

} // namespace

bool has_feature(const machine& target, std::string_view feature) {
    return (target.features + ",").find(to_text("+", feature, ",")) != std::string::npos;
}

int compute_capability(const machine& target) {
    return target.arch == architecture::nvptx ? std::stoi(target.processor.substr(target.processor.find('_') + 1)) : 0;
}

std::ostream& operator<<(std::ostream& out, value_type type) {
    if (type.lanes != 1)
        out << type.lanes << " x ";
    return out << type.element;
}

value value_of(const operand& x, function& f, value_type type) {
    if (x.held.defined())
        return x.held;
    if (!x.is_number)
        fail("kernel ", f.name(), " uses a value that was never defined");
    const bool integral = x.is_integer && !is_float(type.element);
    return f.get_state().ir.constant(
        type, {integral ? bits_of_integer(type.element, x.integer) : bits_of_real(type.element, x.real)});
}

function::function(machine target, std::string name) {
    if (!is_identifier(name))
        fail("'", name, "' cannot name a kernel: use letters, digits and underscores, and start with no digit");
    state_ = std::make_unique<state>(*this, std::move(target), std::move(name));
    if (state_->target.arch == architecture::host) {
        state_->first_block = add_integer_parameter();
        state_->end_block = add_integer_parameter();
    }
}

function::~function() = default;

const machine& function::target() const { return state_->target; }
const std::string& function::name() const { return state_->name; }

buffer function::add_buffer_parameter(element_type type, bool written) {
    return state_->ir.buffer_parameter(type, written);
}

value function::add_integer_parameter() { return state_->ir.integer_parameter(); }

buffer function::add_tensor_map_parameter(element_type type) {
    if (target().arch != architecture::nvptx)
        fail("kernel ", name(), " takes a tensor map, which ", target().processor, " does not have");
    return state_->ir.tensor_map_parameter(type);
}

value function::first_block() const {
    require_host(*this, true, "a range of blocks");
    return state_->first_block;
}

value function::end_block() const {
    require_host(*this, true, "a range of blocks");
    return state_->end_block;
}

void function::set_threads(int count) {
    require_host(*this, false, "a number of threads");
    if (count < 1)
        fail("kernel ", name(), " cannot have ", count, " threads");
    state_->threads = count;
}

int function::threads() const { return state_->threads; }

void function::set_cluster(int blocks) {
    require_host(*this, false, "a cluster");
    if (blocks < 1)
        fail("kernel ", name(), " cannot have clusters of ", blocks, " blocks");
    state_->cluster = blocks;
}

int function::cluster() const { return state_->cluster; }

value function::real(element_type type, double x) { return state_->ir.constant({type}, {bits_of_real(type, x)}); }

value function::integer(element_type type, std::int64_t x) { return integers(type, {x}); }

value function::integers(element_type type, const std::vector<std::int64_t>& lanes) {
    if (lanes.empty())
        fail("a vector needs at least one lane");
    std::vector<std::int64_t> bits(lanes.size());
    std::ranges::transform(lanes, bits.begin(), [&](std::int64_t x) { return bits_of_integer(type, x); });
    return state_->ir.constant({type, static_cast<int>(bits.size())}, bits);
}

value function::zero(element_type type, int lanes) {
    if (lanes < 1)
        fail("a vector needs at least one lane");
    return state_->ir.constant({type, lanes}, {0});
}

buffer function::shared(element_type type, std::int64_t count) { return shared(type, count, shared_alignment); }

buffer function::shared(element_type type, std::int64_t count, int alignment) {
    require_host(*this, false, "shared memory");
    if (alignment < 1 || 1024 % alignment != 0)
        fail("shared memory cannot be aligned to ", alignment, " bytes: use a power of two up to 1024");
    const std::int64_t start = (state_->shared_bytes + alignment - 1) / alignment * alignment;
    state_->shared_bytes = start + bytes_of_array(type, count);
    return state_->ir.shared(type, start, alignment);
}

std::int64_t function::shared_bytes() const { return state_->shared_bytes; }

buffer function::local(element_type type, std::int64_t count) {
    return state_->ir.local(type, bytes_of_array(type, count));
}

values function::loop(const operand& begin, const operand& end, std::int64_t step, const values& carried,
                      const std::function<values(const value&, const values&)>& body) {
    const value& model = begin.held.defined() ? begin.held : end.held;
    const value_type counter = model.defined() ? type_of(model) : value_type{int32_type};
    if (!is_integer(counter.element) || counter.lanes != 1 || step < 1)
        fail("a loop needs scalar integer bounds and a positive step, not ", counter, " and ", step);
    if (size_of(counter.element) < sizeof(std::int64_t) &&
        !(std::in_range<std::int32_t>(begin.integer) && std::in_range<std::int32_t>(end.integer)))
        fail("the bounds of a loop do not fit its counter of type ", counter);
    const value first = value_of(begin, *this, counter);
    const value last = matching({value_of(end, *this, counter)}, {first}, "the end of a loop").front();
    return state_->ir.loop(
        first, last, integer(counter.element, step), carried,
        [&](const value& i, const values& now) { return matching(body(i, now), carried, "the body of a loop"); });
}

void function::loop(const operand& begin, const operand& end, std::int64_t step,
                    const std::function<void(const value&)>& body) {
    loop(begin, end, step, {}, [&](const value& i, const values&) {
        body(i);
        return values{};
    });
}

values function::loop_while(const values& carried, const std::function<value(const values&)>& condition,
                            const std::function<values(const values&)>& body) {
    return state_->ir.loop_while(
        carried, [&](const values& now) { return as_condition(condition(now)); },
        [&](const values& now) { return matching(body(now), carried, "the body of a loop"); });
}

values function::branch(const value& condition, const std::function<values()>& if_true,
                        const std::function<values()>& if_false) {
    values first;
    return state_->ir.branch(
        as_condition(condition), [&] { return first = if_true(); },
        [&] { return matching(if_false(), first, "the second side of a branch"); });
}

void function::when(const value& condition, const std::function<void()>& body) {
    branch(
        condition,
        [&] {
            body();
            return values{};
        },
        [] { return values{}; });
}

bool function::is_visible(const value& x) const { return state_->ir.is_visible(x); }

bool function::converts_natively(element_type type) const {
    // x86's instruction for bf16 flushes subnormal numbers. For a GPU that has none, LLVM expands the conversion.
    if (target().arch != architecture::host)
        return type == half_type || type == bf16_type;
    return type == half_type && (host_is_aarch64 || has_feature(target(), "f16c"));
}

void function::fence(ordering order, fence_scope among) { state_->ir.fence(order, among); }

values function::intrinsic(const std::string& name, const std::vector<value_type>& results,
                           const std::vector<intrinsic_operand>& operands) {
    return state_->ir.call(name, std::nullopt, results, operands);
}

values function::assembly(const std::string& text, const std::string& constraints,
                          const std::vector<value_type>& results, const std::vector<intrinsic_operand>& operands) {
    return state_->ir.call(text, constraints, results, operands);
}

} // namespace ingot::kernel
