#include "src/base/expr_node.hpp"
#include "src/base/fork.hpp"
#include "src/ir/op_registry.hpp"
#include "src/ir/text_terms.hpp"

#include <ingot/make_op.hpp>

#include <algorithm>
#include <mutex>

namespace ingot {
namespace {

struct respelling {
    std::vector<std::string> keys;
    std::function<operation(const value&)> make;
};

struct op_registry {
    std::map<std::string, respelling, std::less<>> respellings;
    std::map<std::string, operation, std::less<>> prototypes;
};

op_registry& registry() {
    static op_registry instance;
    return instance;
}

operation prototype_of(std::string_view name) {
    const std::scoped_lock lock(fork_safe_mutex<op_registry>());
    const auto found = registry().prototypes.find(name);
    if (found == registry().prototypes.end())
        fail("there is no op named '", name, "'; `ingot op --list` lists them");
    return found->second;
}

/// Null unless the op has one that these attributes call for. A user's op takes the place of one that is only a name.
const respelling* respelling_of(std::string_view name, const attributes& values) {
    const std::scoped_lock lock(fork_safe_mutex<op_registry>());
    const auto found = registry().respellings.find(name);
    if (found == registry().respellings.end())
        return nullptr;
    const std::vector<std::string>& keys = found->second.keys;
    const auto is_key = [&](const attribute& each) { return std::ranges::count(keys, each.name) > 0; };
    const bool applies = keys.empty() ? !registry().prototypes.contains(name) : std::ranges::any_of(values, is_key);
    return applies ? &found->second : nullptr;
}

value dictionary_of(const attributes& all) {
    value dictionary;
    for (const attribute& each : all)
        dictionary[each.name] = each.content;
    return dictionary;
}

attributes entries_of(const value& dictionary) {
    attributes all;
    for (const value& entry : dictionary) {
        if (entry.size() != 2)
            fail("expected a list of [name, value] pairs, but got ", dictionary);
        all.push_back({entry[0].to<std::string>(), entry[1]});
    }
    return all;
}

} // namespace

const shape& input_shapes::operator[](std::size_t i) const {
    if (i >= shapes_.size())
        fail("it needs at least ", i + 1, i == 0 ? " input" : " inputs", ", but has ", shapes_.size());
    return shapes_[i];
}

void input_shapes::expect_count(std::size_t least, std::size_t most) const {
    if (size() < least || size() > most) {
        const std::size_t limit = size() < least ? least : most;
        const char* how = size() < least ? "at least " : "at most ";
        fail("it takes ", least == most ? "" : how, limit, limit == 1 ? " input" : " inputs", ", but has ", size());
    }
}

void input_shapes::require_same_dims(std::size_t a, std::size_t b) const {
    const std::vector<expr>& first = (*this)[a].dims();
    const std::vector<expr>& second = (*this)[b].dims();
    if (first == second)
        return;
    expr same = first.size() == second.size();
    for (std::size_t i = 0; i < first.size() && !refuted(same); ++i)
        same = both(same, equal(first[i], second[i]));
    require(same, "the sizes ", first, " and ", second, " must be the same");
}

void input_shapes::add_check(size_check check) const {
    if (refuted(check.condition))
        fail(check.message);
    checks_.push_back(std::move(check));
}

std::size_t normalize_axis(std::int64_t axis, std::size_t rank) {
    const auto count = static_cast<std::int64_t>(rank);
    if (axis < -count || axis >= count)
        fail("there is no axis ", axis, " among ", rank, " dimensions");
    return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

void operation::concept_base::lacks(const char* what) const { fail("the op ", name, " does not have ", what); }

operation::operation(std::string_view name, const ingot::attributes& values) : operation(make_op(name, values)) {}

operation operation::from_text(std::string_view text) {
    text::lexer source{text};
    operation op = text::term_reader{source, {}}.read_operation();
    if (source.peek().kind != text::token_kind::end)
        source.expected("the end of the op");
    return op;
}

value operation::to_value() const { return dictionary_of(get_attributes()); }

void operation::from_value(const value& changes) { *this = with_attributes(entries_of(changes)); }

argument operation::compute(const shape& output, input_values inputs) const {
    for (argument& input : inputs)
        input = input.contiguous();
    return evaluate(output.as_standard(), inputs);
}

void detail::expect_spelled_by(const operation& op, std::string_view name, const attributes& held) {
    if (op.name() != name)
        fail(op, " is not a ", name);
    const value defaults = prototype_of(name).to_value();
    for (const attribute& each : op.get_attributes())
        if (std::ranges::count(held, each.name, &attribute::name) == 0 && each.content != defaults.at(each.name))
            fail("op::", name, " has no member for the '", each.name, "' of ", op, "; read it with to_value()");
}

operation operation::with_attributes(const ingot::attributes& changes) const {
    operation result = *this;
    for (const attribute& change : changes) {
        try {
            result.self_ = result.self_->with(change);
        } catch (const error& e) {
            fail("attribute '", change.name, "' of ", name(), ": ", e.what());
        }
        if (result.self_ == nullptr) {
            std::vector<std::string> known;
            for (const attribute& each : get_attributes())
                known.push_back(each.name);
            fail(name(), " has no attribute '", change.name, "'; its attributes are ", known);
        }
    }
    return result;
}

operation operation::transform(const std::function<expr(const expr&)>& change) const {
    ingot::attributes changes;
    for (const attribute& each : get_attributes())
        if (const value changed = each.content.transform(change); changed != each.content)
            changes.push_back({each.name, changed});
    return with_attributes(changes);
}

operation operation::substitute(const symbol_values& values) const {
    return transform([&](const expr& e) { return e.substitute(values); });
}

std::size_t operation::hash() const {
    std::size_t seed = std::hash<std::string_view>{}(name());
    for (const attribute& each : get_attributes())
        seed = hash_combine(seed, each.content.hash());
    return seed;
}

bool operator==(const operation& a, const operation& b) {
    return a.self_->type() == b.self_->type() && a.name() == b.name() && a.get_attributes() == b.get_attributes();
}

std::ostream& operator<<(std::ostream& out, const operation& op) {
    out << op.name();
    const attributes all = op.get_attributes();
    for (const attribute& each : all)
        out << (&each == all.data() ? "{" : ", ") << each.name << '=' << each.content;
    return out << (all.empty() ? "" : "}");
}

operation make_op(std::string_view name, std::initializer_list<attribute> values) {
    return make_op(name, attributes(values));
}

operation make_op(std::string_view name, const attributes& values) {
    if (const respelling* other = respelling_of(name, values))
        return other->make(dictionary_of(values));
    return prototype_of(name).with_attributes(values);
}

operation make_op(std::string_view name, const value& dictionary) { return make_op(name, entries_of(dictionary)); }

op_respelling::op_respelling(std::string_view name, std::vector<std::string> keys,
                             std::function<operation(const value&)> make) {
    const std::scoped_lock lock(fork_safe_mutex<op_registry>());
    registry().respellings.emplace(name, respelling{std::move(keys), std::move(make)});
}

value without(const value& dictionary, const std::vector<std::string>& keys) {
    attributes kept = entries_of(dictionary);
    std::erase_if(kept, [&](const attribute& each) { return std::ranges::count(keys, each.name) > 0; });
    return dictionary_of(kept);
}

void register_op(const operation& prototype) {
    const std::scoped_lock lock(fork_safe_mutex<op_registry>());
    registry().prototypes.insert_or_assign(std::string(prototype.name()), prototype);
}

std::vector<std::string> op_names() {
    const std::scoped_lock lock(fork_safe_mutex<op_registry>());
    std::vector<std::string> names;
    for (const auto& entry : registry().prototypes)
        names.push_back(entry.first);
    return names;
}

} // namespace ingot
