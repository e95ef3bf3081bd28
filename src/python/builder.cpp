#include "builder.hpp"

#include "interruptible.hpp"
#include "rewriting/rewriting.hpp"
#include "tensors.hpp"

#include <ingot/device.hpp>
#include <ingot/make_op.hpp>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>

namespace nb = nanobind;

// Modules and instructions cross as bare references. `_builder.py` sees to it that none is used after its end.
namespace ingot::python {
namespace {

constexpr auto borrowed = nb::rv_policy::reference;
using instructions = std::vector<instruction_ref>;
using modules = std::vector<module_ref>;

/// An element type as an op's attribute, where its name alone would be taken for a text.
struct type_attribute {
    element_type type;
};

using python::to_python;

nb::object to_python(const value& v) {
    if (const auto* e = std::get_if<expr>(&v.get()))
        return to_python(*e);
    if (const auto* real = std::get_if<double>(&v.get()))
        return nb::cast(*real);
    if (const auto* text = std::get_if<std::string>(&v.get()))
        return to_str(*text);
    if (const auto* type = std::get_if<element_type>(&v.get()))
        return nb::cast(type_attribute{*type});
    nb::list items;
    for (const value& item : std::get<value::list>(v.get()))
        items.append(to_python(item));
    return items;
}

template <expr (*Function)(const expr&, const expr&)>
nb::object apply(const expr& a, const expr& b) {
    return to_python(Function(a, b));
}

template <expr (*Function)(const expr&, const expr&)>
nb::object apply_swapped(const expr& a, const expr& b) {
    return to_python(Function(b, a));
}

void bind_expr(nb::module_& m) {
    const nb::is_operator op;
    nb::class_<expr>(m, "Expr", "A symbolic size. Arithmetic on it gives another, or an int if the symbols cancel.")
        .def(nb::init_implicit<std::int64_t>())
        .def("__add__", apply<operator+ >, op)
        .def("__radd__", apply_swapped<operator+ >, op)
        .def("__sub__", apply<operator- >, op)
        .def("__rsub__", apply_swapped<operator- >, op)
        .def("__mul__", apply<operator*>, op)
        .def("__rmul__", apply_swapped<operator*>, op)
        .def("__floordiv__", apply<operator/ >, op)
        .def("__rfloordiv__", apply_swapped<operator/ >, op)
        .def("__mod__", apply<operator% >, op)
        .def("__rmod__", apply_swapped<operator% >, op)
        .def("__neg__", [](const expr& it) { return -it; })
        .def(
            "__eq__", [](const expr& a, const expr& b) { return a == b; }, op)
        .def("__hash__", &expr::hash)
        .def("__repr__", [](const expr& it) { return to_str(to_text(it)); });
    m.def("symbol", [](const std::string& name, std::int64_t low, std::int64_t high) {
        return to_python(low == high ? expr{low} : expr::symbol(name, {low, high}));
    });
    m.def("minimum", apply<min>);
    m.def("maximum", apply<max>);
    m.attr("largest_size") = expr::largest_size;
}

void bind_operation(nb::module_& m) {
    nb::class_<type_attribute>(m, "ElementType")
        .def("__init__", [](type_attribute* self, std::string_view name) { *self = {type_named(name)}; })
        .def_prop_ro("name", [](const type_attribute& it) { return python_name(it.type); });
    nb::class_<operation>(m, "Operation")
        .def_prop_ro("name", &operation::name)
        .def_prop_ro("attributes",
                     [](const operation& it) {
                         nb::dict entries;
                         for (const auto& [name, content] : it.get_attributes())
                             entries[name.c_str()] = to_python(content);
                         return entries;
                     })
        .def("text", [](const operation& it) { return to_str(to_text(it)); });
    m.def("make_op", [](std::string_view name, const nb::dict& given) {
        attributes values;
        for (const auto& [key, content] : given)
            values.push_back({nb::cast<std::string>(key), from_python(content)});
        return make_op(name, values);
    });
    m.def("op_names", op_names);
}

void bind_instruction(nb::module_& m) {
    nb::class_<instruction>(m, "Instruction")
        .def_prop_ro("op", &instruction::get_operator, nb::rv_policy::copy)
        .def_prop_ro("name", &instruction::name)
        .def_prop_ro("dtype",
                     [](const instruction& it) {
                         if (it.type() == tuple_type)
                             fail(it.describe(), " has several results; pick one with get_tuple_elem");
                         return python_name(it.type());
                     })
        .def_prop_ro("dims", [](const instruction& it) { return to_python(value(it.dims())); })
        .def_prop_ro("inputs", &instruction::inputs, borrowed)
        .def_prop_ro("outputs", &instruction::outputs, borrowed)
        .def_prop_rw(
            "origin", [](const instruction& it) { return to_str(it.origin()); }, &instruction::set_origin)
        .def_prop_ro("module_inputs", &instruction::module_inputs, borrowed)
        .def("can_eval", &instruction::can_eval)
        .def("eval", &instruction::eval)
        .def("literal", [](const instruction& it) { return it.get_literal().get_argument(); })
        .def("describe", [](const instruction& it) { return to_str(it.describe()); });
}

/// A literal owns its memory, so that nothing in Python can change or free it.
literal copy_of(const argument& values) {
    if (!values.on_host())
        return literal{to_host(values)};
    if (!values.is_contiguous())
        return literal{values};
    const argument copy(values.get_shape());
    if (const std::size_t bytes = values.get_shape().bytes(); bytes > 0)
        std::memcpy(copy.data(), values.data(), bytes);
    return literal{copy};
}

void bind_module(nb::module_& m) {
    nb::class_<module>(m, "Module")
        .def(
            "add_parameter",
            [](module& it, const std::string& name, std::string_view type, const std::vector<expr>& dims) {
                return it.add_parameter(name, {type_named(type), dims});
            },
            borrowed)
        .def(
            "add_literal", [](module& it, const argument& values) { return it.add_literal(copy_of(values)); }, borrowed)
        .def("add", [](module& it, const operation& op, const instructions& in,
                       const modules& bodies) { return it.add_instruction(op, in, bodies); })
        .def("insert", [](module& it, instruction_ref before, const operation& op, const instructions& in,
                          const modules& bodies) { return it.insert_instruction(before, op, in, bodies); })
        .def("replace", [](module& it, instruction_ref ins, const operation& op, const instructions& in,
                           const modules& bodies) { return it.replace_instruction(ins, op, in, bodies); })
        .def("replace_return", &module::replace_return)
        .def("create_module", nb::overload_cast<std::string>(&module::create_module), borrowed)
        .def_prop_ro("name", [](const module& it) { return to_str(it.name()); })
        .def("replace_uses", [](module& it, instruction_ref ins,
                                instruction_ref replacement) { it.replace_instruction(ins, replacement); })
        .def("add_return", &module::add_return, borrowed)
        .def("instructions", &module::instructions, borrowed)
        .def("parameters", &module::get_parameters, borrowed)
        .def("get_parameter", &module::get_parameter, borrowed)
        .def("returns", &module::get_returns, borrowed)
        .def("text", [](const module& it) { return to_str(to_text(it)); });
}

} // namespace

nb::object to_python(const expr& e) { return e.is_constant() ? nb::cast(e.constant()) : nb::cast(e); }

value from_python(nb::handle given) {
    if (nb::isinstance<nb::float_>(given))
        return nb::cast<double>(given);
    if (nb::isinstance<nb::str>(given))
        return nb::cast<std::string>(given);
    if (nb::isinstance<type_attribute>(given))
        return nb::cast<type_attribute>(given).type;
    if (!nb::isinstance<nb::list>(given))
        return nb::cast<expr>(given);
    value::list items;
    for (const nb::handle item : given)
        items.push_back(from_python(item));
    return items;
}

void bind_builder(nb::module_& m, nb::class_<program>& programs) {
    bind_expr(m);
    bind_operation(m);
    bind_instruction(m);
    bind_module(m);
    bind_analyses(m);
    bind_checks(m);
    bind_patterns(m);
    programs.def(nb::init<>())
        .def("copy",
             [](const program& it) {
                 it.get_main_module()->validate();
                 return it;
             })
        .def("main_module", [](program& it) { return it.get_main_module(); }, borrowed);
}

} // namespace ingot::python
