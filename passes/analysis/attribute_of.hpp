#pragma once

#include <ingot/instruction.hpp>

#include <algorithm>

namespace ingot {

/// For the ops whose structs are private to their files. The op must have that attribute.
template <class T>
T attribute_of(instruction_ref ins, std::string_view name) {
    const attributes all = ins->get_operator().get_attributes();
    return std::ranges::find(all, name, &attribute::name)->content.to<T>();
}

} // namespace ingot
