#pragma once

#include <ingot/program.hpp>

#include <nanobind/nanobind.h>

/// An `instruction_ref` crosses as the pointer that it holds.
template <>
struct nanobind::detail::type_caster<ingot::instruction_ref> {
    NB_TYPE_CASTER(ingot::instruction_ref, const_name("Instruction"))

    bool from_python(handle given, std::uint8_t flags, cleanup_list* cleanup) noexcept {
        make_caster<ingot::instruction> pointee;
        if (!pointee.from_python(given, flags, cleanup))
            return false;
        value = pointee.operator ingot::instruction*();
        return true;
    }
    static handle from_cpp(ingot::instruction_ref ins, rv_policy /*policy*/, cleanup_list* cleanup) noexcept {
        ingot::instruction* pointer = ins;
        return make_caster<ingot::instruction>::from_cpp(pointer, rv_policy::reference, cleanup);
    }
};

namespace ingot::python {

/// An int if it is constant.
nanobind::object to_python(const expr& e);
/// An attribute, as `_builder.py` hands it over.
value from_python(nanobind::handle given);

/// Adds expressions, ops, instructions and modules, and gives `Program` its ways to them and to passes.
void bind_builder(nanobind::module_& m, nanobind::class_<program>& programs);

} // namespace ingot::python
