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

} // namespace ingot
