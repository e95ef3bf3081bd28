#include "targets/kernel/atomics.hpp"

#include "targets/kernel/state.hpp"

namespace ingot::kernel {
namespace {

void update(const buffer& to, const value& x, bool takes_larger) {
    if (x.lanes() != 1 || x.type() != to.type() || (x.type() != uint32_type && x.type() != uint64_type))
        fail("an atomic takes a uint32 or a uint64 of its buffer's type, not ", type_of(x));
    builder_of(to).atomic(to, x, takes_larger);
}

} // namespace

void atomic_add(const buffer& to, const value& x) { update(to, x, false); }
void atomic_max(const buffer& to, const value& x) { update(to, x, true); }

} // namespace ingot::kernel
