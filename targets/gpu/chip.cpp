#include "targets/gpu/chip.hpp"

#include <ingot/error.hpp>

namespace ingot::gpu {

using kernel::buffer;
using kernel::function;
using kernel::value;

void lacks(const function& f, const char* what) {
    fail("kernel ", f.name(), " uses ", what, ", which ", f.target().processor, " does not have");
}

void primitives::copy_for_warp(const buffer& to, const value&, const buffer&, int, const value&) const {
    lacks(to.owner(), "copies by a whole warp");
}

void primitives::init_mbarrier(const buffer& mbarrier, int) const { lacks(mbarrier.owner(), "mbarriers"); }
void primitives::publish_mbarriers(function& f) const { lacks(f, "mbarriers"); }
void primitives::cluster_arrive(function& f) const { lacks(f, "clusters"); }
void primitives::cluster_wait(function& f) const { lacks(f, "clusters"); }
void primitives::expect_bytes(const buffer& mbarrier, int) const { lacks(mbarrier.owner(), "mbarriers"); }
void primitives::wait_mbarrier(const buffer& mbarrier, const value&) const { lacks(mbarrier.owner(), "mbarriers"); }

void primitives::store_to_peer(const buffer& to, const value&, const buffer&, const value&) const {
    lacks(to.owner(), "clusters");
}

} // namespace ingot::gpu
