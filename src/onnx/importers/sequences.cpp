// Sequences and optionals. A sequence whose length is fixed is a list of tensors, and costs nothing. Any other is its
// elements and a table of dimensions, on which these ops are slices, concats and gathers.

#include "src/base/containers.hpp"
#include "src/onnx/loops.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ingot::onnx {
namespace {

using containers::most_dimensions;
using op::join;
using op::sublist;

/// A split into more tensors than this is not listed.
constexpr std::int64_t most_listed = 1024;

const any_value& sequence_input(node& n, std::size_t i) {
    const any_value& given = n.any_input(i);
    if (!given.items || given.present != nullptr)
        fail("input '", n.source().inputs[i], "' must be a sequence");
    return given;
}

/// Input `i` as a position from 0 up to `last`, where a negative one counts from `length`. It checks that on `x`.
expr position_input(node& n, std::size_t i, const expr& length, const expr& last, instruction_ref& x) {
    const expr given = n.size(i);
    const expr position = select(less(given, 0), given + length, given);
    x = n.checked(x, both(less_equal(0, position), less_equal(position, last)),
                  to_text("the position ", given, " is out of range for a sequence of length ", length));
    return position;
}

/// The rows from `start` up to `end`, which the caller knows to be there.
instruction_ref rows_between(builder& b, instruction_ref x, const expr& start, const expr& end) {
    return b.reshape(b.slice(x, 0, start, end), join(std::vector{end - start}, sublist(x->dims(), 1)));
}

/// A sequence as its elements and its table.
class packed_sequence {
public:
    packed_sequence(scope& around, builder& b, const any_value& value)
        : scope_(&around), builder_(&b), items_(value.items.value_or(item_type{})) {
        const any_value packed = value.packed_by(b);
        elements = packed.parts[0];
        table = packed.parts[1];
    }

    expr length() const { return table->dims()[0]; }

    /// Where the elements of tensor number `position` start.
    expr offset_of(const expr& position) const {
        if (position == 0 || position == length())
            return position == 0 ? 0 : elements->dims()[0];
        if (const std::optional<std::vector<expr>> dims = items_.uniform_dims())
            return position * product(*dims);
        const term sizes =
            abs(term{*builder_, table}).then(op::reduce{op::reduce_kind::prod, {1}}).reshaped({length()});
        return lengths_in(where(positions(*builder_, length()) < position, sizes, 0).sum({0})).at(0);
    }

    instruction_ref at(const expr& position) const {
        const expr start = offset_of(position);
        if (const std::optional<std::vector<expr>> dims = items_.uniform_dims())
            return builder_->reshape(builder_->slice(elements, 0, start, start + product(*dims)), *dims);
        const term row =
            term{*builder_, table}.gather(0, {*builder_, sizes_as_tensor(*builder_, shape{int64_type}, {position})});
        instruction_ref source = elements;
        const std::vector<expr> dims = dims_in(row, source);
        return builder_->reshape(builder_->slice(source, 0, start, start + product(dims)), dims);
    }

    /// The dimensions that a row of the table has. It checks on `x` that they are those which the file promises.
    std::vector<expr> dims_in(const term& row, instruction_ref& x) const {
        if (!items_.dims)
            fail("the tensors of the sequence must have one rank that is known; for an input, give their dimensions");
        const std::vector<expr> found = scope_->sizes().exact(*builder_, row.get());
        std::vector<expr> dims;
        expr as_declared = items_.dims->size() < most_dimensions ? equal(found.at(items_.dims->size()), -1) : 1;
        for (const std::optional<expr>& dim : *items_.dims) {
            const expr& size = found.at(dims.size());
            as_declared = both(as_declared, dim ? equal(size, *dim) : less_equal(0, size));
            dims.push_back(dim ? *dim : scope_->sizes().as_length(*builder_, max(size, 0)));
        }
        x = builder_->add(
            make_op("checked", {{"condition", as_declared},
                                {"message", "a tensor of the sequence has other dimensions than declared"}}),
            x);
        return dims;
    }

    /// With the tensors from `first` up to `last` replaced by `added`, if that is there.
    any_value spliced(const expr& first, const expr& last, instruction_ref added) const {
        const expr cut = offset_of(first);
        const expr rest = first == last ? cut : offset_of(last);
        op::input_refs data{rows_between(*builder_, elements, 0, cut)};
        op::input_refs rows{rows_between(*builder_, table, 0, first)};
        item_type items = items_;
        if (added != nullptr) {
            items = items.merged_with(item_type::of(added->get_shape()));
            data.push_back(builder_->reshape(added, {added->get_shape().element_count()}));
            rows.push_back(sizes_as_tensor(*builder_, {int64_type, {1, most_dimensions}}, table_row(added->dims())));
        }
        if (last != length()) {
            data.push_back(rows_between(*builder_, elements, rest, elements->dims()[0]));
            rows.push_back(rows_between(*builder_, table, last, length()));
        }
        return any_value::packed(builder_->add(op::concat{0}, data), builder_->add(op::concat{0}, rows), items);
    }

    instruction_ref elements;
    instruction_ref table;

private:
    std::vector<expr> lengths_in(const term& x) const {
        std::vector<expr> values = scope_->sizes().exact(*builder_, x.get());
        for (expr& each : values)
            each = scope_->sizes().as_length(*builder_, each);
        return values;
    }

    scope* scope_;
    builder* builder_;
    item_type items_;
};

packed_sequence packed_input(node& n, std::size_t i) { return {n.get_scope(), n, sequence_input(n, i)}; }

/// The position that input `i` gives in a listed sequence, if it is a constant. It may be up to `beyond` past the last.
std::optional<std::ptrdiff_t> listed_position(node& n, std::size_t i, std::ptrdiff_t beyond) {
    const any_value& sequence = sequence_input(n, 0);
    const std::ptrdiff_t length = std::ssize(sequence.parts);
    if (!sequence.is_listed || (n.has_input(i) && !n.is_constant(i)))
        return std::nullopt;
    const std::int64_t given = n.has_input(i) ? n.size(i).constant() : length - 1 + beyond;
    if (given < -length || given >= length + beyond)
        fail("the position ", given, " is out of range for a sequence of length ", length);
    return given < 0 ? given + length : given;
}

instruction_ref import_at(node& n) {
    n.input(1);
    if (const std::optional<std::ptrdiff_t> position = listed_position(n, 1, 0))
        return sequence_input(n, 0).parts[static_cast<std::size_t>(*position)];
    packed_sequence sequence = packed_input(n, 0);
    const expr position = position_input(n, 1, sequence.length(), sequence.length() - 1, sequence.elements);
    return sequence.at(position);
}

any_value import_insert(node& n) {
    if (const std::optional<std::ptrdiff_t> position = listed_position(n, 2, 1)) {
        any_value longer = sequence_input(n, 0);
        longer.parts.insert(longer.parts.begin() + *position, n.input(1));
        longer.items = longer.items.value_or(item_type{}).merged_with(item_type::of(n.input(1)->get_shape()));
        return longer;
    }
    packed_sequence sequence = packed_input(n, 0);
    const expr length = sequence.length();
    const expr position = n.has_input(2) ? position_input(n, 2, length, length, sequence.table) : length;
    return sequence.spliced(position, position, n.input(1));
}

any_value import_erase(node& n) {
    if (const std::optional<std::ptrdiff_t> position = listed_position(n, 1, 0)) {
        op::input_refs rest = sequence_input(n, 0).parts;
        const element_type type = rest.front()->type();
        rest.erase(rest.begin() + *position);
        return any_value::list(type, rest);
    }
    packed_sequence sequence = packed_input(n, 0);
    const expr length = sequence.length();
    sequence.table = n.checked(sequence.table, less(0, length), "the sequence is empty");
    const expr position = n.has_input(1) ? position_input(n, 1, length, length - 1, sequence.table) : length - 1;
    return sequence.spliced(position, position + 1, nullptr);
}

/// A tensor [outer, total, inner] that is cut along its middle axis. Its parts, one after another, are the same rows
/// of `inner` elements in another order.
class cut_rows {
public:
    cut_rows(builder& b, const term& lengths, const std::vector<expr>& dims, std::size_t axis)
        : builder_(&b), lengths_(lengths), ends_(lengths.then(op::scan{})), outer_(product(sublist(dims, 0, axis))),
          total_(dims[axis]), inner_(product(sublist(dims, axis + 1))) {}

    term joined(const term& parts) const {
        const term row = positions(*builder_, total_);
        const term part = part_of(row + 1, ends_);
        const term length = lengths_.gather(0, part);
        const term start = ends_.gather(0, part) - length;
        const term source = start * outer_ + positions(*builder_, outer_).placed_at(0, 2) * length + (row - start);
        return parts.reshaped({outer_ * total_, inner_}).gather(0, source);
    }

    term parts_of(const term& whole) const {
        const term row = positions(*builder_, outer_ * total_);
        const term part = part_of(row + 1, ends_ * outer_);
        const term length = lengths_.gather(0, part);
        const term start = ends_.gather(0, part) - length;
        const term within = row - start * outer_;
        return whole.reshaped({outer_ * total_, inner_}).gather(0, within / length * total_ + start + within % length);
    }

private:
    term part_of(const term& count, const term& ends) const {
        return {*builder_, builder_->add(op::search_sorted{0}, ends.get(), count.get())};
    }

    builder* builder_;
    term lengths_;
    term ends_;
    expr outer_;
    expr total_;
    expr inner_;
};

instruction_ref concat_listed(node& n, op::input_refs parts, std::int64_t axis, bool new_axis) {
    if (parts.empty())
        fail("the sequence is empty");
    for (instruction_ref& part : parts)
        part = new_axis ? n.add(make_op("unsqueeze", {{"axes", {axis}}}), part) : part;
    return n.add(op::concat{axis}, parts);
}

instruction_ref import_concat(node& n) {
    const any_value& given = sequence_input(n, 0);
    const auto listed_axis = n.required<std::int64_t>("axis");
    const bool new_axis = n.flag("new_axis");
    if (given.is_listed)
        return concat_listed(n, given.parts, listed_axis, new_axis);

    packed_sequence sequence = packed_input(n, 0);
    const expr count = sequence.length();
    sequence.elements = n.checked(sequence.elements, less(0, count), "the sequence is empty");
    const term table{n, n.checked(sequence.table, less(0, count), "the sequence is empty")};
    const std::optional<std::vector<expr>> uniform = given.items.value_or(item_type{}).uniform_dims();
    const term largest = table.then(op::reduce{op::reduce_kind::max, {0}});
    std::vector<expr> dims = uniform ? *uniform : sequence.dims_in(largest, sequence.elements);
    const std::size_t axis = normalize_axis(listed_axis, dims.size() + (new_axis ? 1 : 0));
    if (!uniform) {
        const term is_free = equal(positions(n, most_dimensions), expr{new_axis ? most_dimensions : axis});
        const term spread = where(is_free, 0, largest - table.then(op::reduce{op::reduce_kind::min, {0}}));
        sequence.elements = n.checked(sequence.elements, equal(n.exact_values(spread.sum({}).get()).at(0), 0),
                                      "the tensors of the sequence differ along another axis than 'axis'");
    }
    if (!uniform && !new_axis) {
        const term lengths = table.slice(1, axis, axis + 1).reshaped({count});
        dims[axis] = n.read_lengths(lengths.sum({0}).get()).at(0);
        const term elements{n, sequence.elements};
        return (axis == 0 ? elements : cut_rows{n, lengths, dims, axis}.joined(elements)).reshaped(dims).get();
    }
    integer_list order = op::axes_between(1, dims.size() + 1);
    order.insert(order.begin() + static_cast<std::ptrdiff_t>(axis), 0);
    instruction_ref stacked = n.transpose(n.reshape(sequence.elements, join(std::vector{count}, dims)), order);
    if (new_axis)
        return stacked;
    dims[axis] = dims[axis] * count;
    return n.reshape(stacked, dims);
}

any_value split_listed(node& n, instruction_ref x, std::size_t axis, const std::vector<expr>& lengths,
                       bool keeps_axis) {
    std::vector<expr> dims = x->dims();
    x = n.checked(x, equal(std::accumulate(lengths.begin(), lengths.end(), expr{0}), dims[axis]),
                  to_text("the sizes ", lengths, " must add up to ", dims[axis]));
    op::input_refs parts;
    expr start = 0;
    for (const expr& length : lengths) {
        dims[axis] = length;
        instruction_ref part = n.slice(x, static_cast<std::int64_t>(axis), start, start + length);
        parts.push_back(n.reshape(part, keeps_axis ? dims : join(sublist(dims, 0, axis), sublist(dims, axis + 1))));
        start = start + length;
    }
    return any_value::list(x->type(), parts);
}

any_value split_packed(node& n, const term& x, std::size_t axis, const term& lengths) {
    const term row{n, sizes_as_tensor(n, {int64_type, {most_dimensions}}, table_row(x.dims()))};
    const term table = where(equal(positions(n, most_dimensions), expr{axis}), lengths.placed_at(0, 2), row);
    item_type items = item_type::of(x.get()->get_shape());
    if (items.dims)
        (*items.dims)[axis].reset();
    const term elements = axis == 0 ? x : cut_rows{n, lengths, x.dims(), axis}.parts_of(x);
    return any_value::packed(elements.reshaped({product(x.dims())}).get(), table.get(), items);
}

any_value split_into_rows(node& n, instruction_ref x, std::size_t axis) {
    const bool keeps_axis = n.flag("keepdims", true);
    const expr count = x->dims()[axis];
    if (count.is_constant() && count.constant() <= most_listed)
        return split_listed(n, x, axis, std::vector<expr>(static_cast<std::size_t>(count.constant()), 1), keeps_axis);
    const std::vector<expr> dims =
        join(sublist(x->dims(), 0, axis), std::vector<expr>(keeps_axis ? 1 : 0, 1), sublist(x->dims(), axis + 1));
    const integer_list order = join(integer_list{static_cast<std::int64_t>(axis)}, op::axes_between(0, axis),
                                    op::axes_between(axis + 1, x->dims().size()));
    return any_value::packed(
        n.reshape(n.transpose(x, order), {product(x->dims())}),
        n.broadcast(sizes_as_tensor(n, {int64_type, {most_dimensions}}, table_row(dims)), {count, most_dimensions}),
        item_type::of({x->type(), dims}));
}

any_value import_split(node& n) {
    instruction_ref x = n.input(0);
    const std::size_t axis = normalize_axis(n.integer_or("axis", 0), x->dims().size());
    if (!n.has_input(1))
        return split_into_rows(n, x, axis);
    n.ignore("keepdims");
    const expr total = x->dims()[axis];
    const term given = input_term(n, 1).to(int64_type);
    if (given.dims().size() == 1 && proved(less_equal(given.dims()[0], known_values::most_elements)) &&
        given.dims()[0].is_constant())
        return split_listed(n, x, axis, n.lengths(1), true);
    if (!given.dims().empty()) {
        // A negative size makes the sum too large.
        const term all = where(given < 0, total + 1, given).sum({0});
        x = n.checked(x, equal(n.exact_values(all.get()).at(0), total), to_text("the sizes must add up to ", total));
        return split_packed(n, {n, x}, axis, given.reshaped({given.dims()[0]}));
    }
    const expr wanted = n.length(1);
    x = n.checked(x, less(0, wanted), "the size of the parts must be positive");
    const expr step = max(wanted, 1);
    const expr count = n.named_length(ceil_div(total, step));
    if (!count.is_constant() || count.constant() > most_listed)
        return split_packed(n, {n, x}, axis, min(total - positions(n, count) * step, step));
    std::vector<expr> lengths;
    while (std::ssize(lengths) < count.constant())
        lengths.push_back(min(total - step * lengths.size(), step));
    return split_listed(n, x, axis, lengths, true);
}

outputs import_map(node& n) {
    const auto body = n.required<graph_ref>("body");
    const expr count = sequence_input(n, 0).length();
    std::vector<any_value> inputs;
    for (std::size_t i = 0; i < n.input_count(); ++i) {
        any_value& input = inputs.emplace_back(n.any_input(i).packed_by(n));
        if (input.items)
            input.parts[1] = n.reshape(input.parts[1], {count, most_dimensions});
    }
    std::vector<any_value> empty;
    for (const graph_input& output : body->declared_outputs)
        empty.push_back(any_value::list(element_type_of(output.type), {}));
    const auto step = [&](scope& inner, op::loop_builder& loop, std::vector<any_value> results) {
        std::vector<any_value> given;
        for (const any_value& outside : inputs) {
            const any_value input = inner.capture(outside);
            given.push_back(input.items ? any_value::tensor(packed_sequence{inner, loop, input}.at(loop.index()))
                                        : input);
        }
        const std::vector<any_value> added = inner.add_graph(*body, n.source(), std::move(given));
        for (std::size_t i = 0; i < results.size(); ++i) {
            const packed_sequence sequence{inner, loop, results[i]};
            results[i] = sequence.spliced(sequence.length(), sequence.length(), tensor_of(added.at(i), "an output"));
        }
        return iteration{std::move(results)};
    };
    return add_loop(n.get_scope(), n.source().name, count, nullptr, empty, step);
}

any_value import_optional(node& n) {
    const std::optional<graph_input> declared = n.find<graph_input>("type");
    any_value value;
    if (n.has_input(0)) {
        value = n.any_input(0);
    } else if (!declared) {
        fail("it needs an input or the attribute 'type'");
    } else if (declared->sequence) {
        value = any_value::list(element_type_of(declared->type), {});
    } else {
        const std::vector<expr> nothing(declared->dims ? declared->dims->size() : 0, 0);
        value = any_value::tensor(n.broadcast(n.scalar(element_type_of(declared->type), 0), nothing));
    }
    if (value.present == nullptr)
        value.present = n.scalar(bool_type, n.has_input(0) ? 1 : 0);
    return value;
}

instruction_ref import_has_element(node& n) {
    instruction_ref present = n.has_input(0) ? n.any_input(0).present : nullptr;
    return present != nullptr ? present : n.scalar(bool_type, n.has_input(0) ? 1 : 0);
}

any_value import_get_element(node& n) {
    any_value value = n.any_input(0);
    if (value.present == nullptr)
        return value;
    const expr present = n.exact_values(std::exchange(value.present, nullptr)).at(0);
    if (!proved(present)) {
        value = value.packed_by(n);
        for (instruction_ref& part : value.parts)
            part = n.checked(part, present, "the optional has no value");
    }
    return value;
}

const importer_registration registered{
    {"ConcatFromSequence", import_concat},
    {"Optional", import_optional},
    {"OptionalGetElement", import_get_element},
    {"OptionalHasElement", import_has_element},
    {"SequenceAt", import_at},
    {"SequenceConstruct", [](node& n) { return any_value::list(n.input(0)->type(), n.inputs()); }},
    {"SequenceEmpty", [](node& n) { return any_value::list(element_type_of(n.integer_or("dtype", 1)), {}); }},
    {"SequenceErase", import_erase},
    {"SequenceInsert", import_insert},
    {"SequenceLength", [](node& n) { return sizes_as_tensor(n, shape{int64_type}, {sequence_input(n, 0).length()}); }},
    {"SequenceMap", import_map},
    {"SplitToSequence", import_split},
};

} // namespace
} // namespace ingot::onnx
