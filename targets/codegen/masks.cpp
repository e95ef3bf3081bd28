#include "targets/codegen/masks.hpp"

#include "targets/kernel/state.hpp"
#include <ingot/index_map.hpp>

namespace ingot::codegen {

using kernel::value;

namespace {

constexpr int avx2_lanes = 8;

/// The numbers of the true ones among eight lanes, from a table of all masks.
value look_up_true_lanes(const value& mask) {
    std::string table;
    for (int bits = 0; bits < 1 << avx2_lanes; ++bits) {
        for (char lane = 0; lane < avx2_lanes; ++lane)
            if ((bits >> lane & 1) != 0)
                table.push_back(lane);
        table.resize(static_cast<std::size_t>(bits + 1) * avx2_lanes);
    }
    const kernel::buffer numbers = kernel::builder_of(mask).table("true_lanes", table);
    const value bits = kernel::builder_of(mask).operation("llvm.bitcast", {uint8_type}, {mask});
    return cast(numbers.load(cast(bits, int64_type) * avx2_lanes, avx2_lanes), uint32_type);
}

/// Of eight lanes. Elements of 64 bits move as two halves.
value permuted(const value& x, const value& picks) {
    const auto move = [&](const value& words) {
        return x.owner().intrinsic("llvm.x86.avx2.permd", {{uint32_type, avx2_lanes}}, {words, picks}).at(0);
    };
    const value bits = x.type() == bool_type ? cast(x, uint8_type) : kernel::bits_of(x);
    if (bits.type() != uint64_type) {
        const value moved = cast(move(cast(bits, uint32_type)), bits.type());
        return x.type() == bool_type ? moved != 0 : bitcast(moved, x.type());
    }
    const value low = move(cast(bits, uint32_type));
    const value high = move(cast(bits >> 32, uint32_type));
    return bitcast(shuffle(low, high, {0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15}), x.type());
}

bool has_table(const value& mask) {
    const kernel::machine& machine = mask.owner().target();
    return mask.lanes() == avx2_lanes && kernel::has_feature(machine, "avx2") &&
           !kernel::has_feature(machine, "avx512vl");
}

} // namespace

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
    if (has_table(mask))
        return permuted(x, look_up_true_lanes(mask));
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
    if (has_table(mask))
        return cast(look_up_true_lanes(mask), int64_type);
    const value numbers =
        mask.owner().integers(int32_type, identity_permutation(static_cast<std::size_t>(mask.lanes())));
    return cast(compress(numbers, mask), int64_type);
}

} // namespace ingot::codegen
