#include "targets/codegen/masks.hpp"

#include "targets/kernel/state.hpp"
#include <ingot/index_map.hpp>

namespace ingot::codegen {

using kernel::value;

value any_lane(const value& mask) {
    return mask.lanes() == 1 ? mask : mask.owner().intrinsic("llvm.vector.reduce.or", {{bool_type}}, {mask}).at(0);
}

value count_lanes(const value& mask) {
    const value ones = cast(mask, int32_type);
    return cast(mask.owner().intrinsic("llvm.vector.reduce.add", {{int32_type}}, {ones}).at(0), int64_type);
}

value compress(const value& x, const value& mask) {
    kernel::function& f = x.owner();
    if (kernel::has_feature(f.target(), "avx512vl")) {
        const value wide = size_of(x.type()) < 4 ? cast(x, int32_type) : x;
        const kernel::values packed = f.intrinsic("llvm.experimental.vector.compress", {{wide.type(), x.lanes()}},
                                                  {wide, mask, f.zero(wide.type(), x.lanes())});
        return cast(packed.at(0), x.type());
    }
    // LLVM 22 cannot always expand that intrinsic where there is no instruction for it.
    const kernel::buffer packed = f.local(x.type(), x.lanes());
    value filled = f.zero(int32_type);
    for (int lane = 0; lane < x.lanes(); ++lane) {
        packed.store(filled, extract(x, lane));
        filled = filled + cast(extract(mask, lane), int32_type);
    }
    return packed.load(0, x.lanes());
}

value true_lanes(const value& mask) {
    const value numbers =
        mask.owner().integers(int32_type, identity_permutation(static_cast<std::size_t>(mask.lanes())));
    return cast(compress(numbers, mask), int64_type);
}

} // namespace ingot::codegen
