#pragma once

#include <ingot/make_op.hpp>

namespace ingot {

/// A file of ops holds one of these, so that they are known once the library is loaded:
/// `const op_registration registered{transpose{}, slice{}};`
struct op_registration {
    op_registration(std::initializer_list<operation> prototypes) noexcept {
        for (const operation& prototype : prototypes)
            register_op(prototype);
    }
};

/// A file holds one of these for an op that `make_op` takes under a name or with attributes that no struct has. If
/// any of `keys` is given, or there are no keys, `make` gets the attributes as a dictionary, and gives the op or fails.
struct op_respelling {
    op_respelling(std::string_view name, std::vector<std::string> keys, std::function<operation(const value&)> make);
};

/// The dictionary without these entries.
value without(const value& dictionary, const std::vector<std::string>& keys);

} // namespace ingot
