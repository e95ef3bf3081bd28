#include "../builder.hpp"
#include "rewriting.hpp"

#include <ingot/matcher.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

// A pattern holds only a weak reference to a Python function, since the collector cannot see a cycle through it.
namespace ingot::python {
namespace {

using namespace match;
using patterns = std::vector<pattern>;

bindings::entries entries_of(const result& found) { return {found.instructions.begin(), found.instructions.end()}; }

pattern named(std::string_view name) {
    static const std::map<std::string_view, named_pattern> all{
        {"any", any},
        {"broadcast", broadcast},
        {"broadcast_shape", broadcast_shape},
        {"dynamic_shape", dynamic_shape},
        {"has_same_value", has_same_value},
        {"is_constant", is_constant},
        {"is_literal", is_literal},
        {"is_unused", is_unused},
        {"none", none},
        {"not_standard_shape", not_standard_shape},
        {"not_tuple", not_tuple},
        {"output", output},
        {"pointwise", pointwise},
        {"reduce", reduce},
        {"same_input_shapes", same_input_shapes},
        {"same_inputs", same_inputs},
        {"scalar_shape", scalar_shape},
        {"standard_shape", standard_shape},
        {"static_shape", static_shape},
        {"transpose_shape", transpose_shape},
        {"used_once", used_once},
    };
    return all.at(name);
}

pattern combine(std::string_view name, patterns parts) {
    static const std::map<std::string_view, named_combinator> all{
        {"args", args},
        {"same_lens", same_lens},
        {"same_shape", same_shape},
        {"skip", skip},
        {"skip_broadcasts", skip_broadcasts},
        {"skip_broadcasts_converts", skip_broadcasts_converts},
        {"skip_output", skip_output},
        {"tree", tree},
        {"unordered_tree", unordered_tree},
    };
    return all.at(name)(std::move(parts));
}

pattern quantify(std::string_view needs, std::string_view over, patterns parts) {
    const quantifier chosen = needs == "all" ? all_of : needs == "any" ? any_of : none_of;
    return over.empty() ? chosen(std::move(parts)) : chosen[over == "inputs" ? inputs() : outputs()](std::move(parts));
}

pattern traced(const std::string& label, std::optional<bool> outcome, patterns parts) {
    return (!outcome ? trace(label) : *outcome ? trace_found(label) : trace_not_found(label))(std::move(parts));
}

pattern from_predicate(nb::object weak) {
    return where([weak = std::move(weak)](instruction_ref ins) { return nb::cast<bool>(weak()(ins)); });
}

pattern from_step(nb::object weak) {
    return make_basic_fun_matcher([weak = std::move(weak)](result& found, instruction_ref ins) {
        return nb::cast<std::optional<instruction_ref>>(weak()(found.root, entries_of(found), ins));
    });
}

std::optional<bindings::entries> match_one(const module& m, instruction_ref ins, const pattern& wanted) {
    const result found = match_instruction(m, ins, wanted);
    return found.root != nullptr ? std::optional{entries_of(found)} : std::nullopt;
}

std::size_t rewrite_all(module& m, const patterns& wanted, const nb::callable& apply) {
    std::vector<rewrite> rewrites;
    for (std::size_t i = 0; i < wanted.size(); ++i)
        rewrites.push_back(
            {wanted[i], [&apply, i](module&, const result& found) { apply(i, found.root, entries_of(found)); }});
    return apply_rewrites(m, rewrites);
}

} // namespace

void bind_patterns(nb::module_& m) {
    nb::class_<pattern>(m, "Pattern")
        .def("with_conditions", &pattern::with)
        .def("bind", &pattern::bind)
        .def("match", [](const pattern& it, const module& in, instruction_ref ins) { return match_one(in, ins, it); })
        .def_static("apply_rewrites", rewrite_all)
        .def_static("named", named)
        .def_static("combine", combine)
        .def_static("quantify", quantify)
        .def_static("trace", traced, nb::arg(), nb::arg().none(), nb::arg())
        .def_static("where", from_predicate)
        .def_static("step", from_step)
        .def_static("arg", arg)
        .def_static("var", var)
        .def_static("either_arg", [](std::size_t i, std::size_t j, const pattern& a,
                                     const pattern& b) { return either_arg(i, j)(a, b); })
        .def_static("any_arg", [](std::size_t i, std::size_t j, const pattern& part) { return any_arg(i, j)(part); })
        .def_static("name_in", name_in)
        .def_static("name_contains", name_contains)
        .def_static("has_attribute", has_attribute)
        .def_static("has_op_value",
                    [](std::string key, nb::handle given) { return has_op_value(std::move(key), from_python(given)); })
        .def_static("has_value", has_value)
        .def_static("nargs", nargs)
        .def_static("ndim", ndim)
        .def_static("nelements", nelements);
}

} // namespace ingot::python
