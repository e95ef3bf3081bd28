#include "targets/kernel/buffer_resource.hpp"

#include "targets/kernel/state.hpp"

namespace ingot::kernel {

buffer buffer_resource(const buffer& base) { return builder_of(base).resource(base); }

} // namespace ingot::kernel
