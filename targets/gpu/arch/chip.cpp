#include "targets/gpu/arch/chip.hpp"

#include <ingot/error.hpp>

namespace ingot::gpu {

using kernel::buffer;
using kernel::function;
using kernel::value;

void lacks(const function& f, const char* what) {
    fail("kernel ", f.name(), " uses ", what, ", which ", f.target().processor, " does not have");
}

value primitives::load_from_buffer(const buffer& from, const value&, const value&, int, const value&) const {
    lacks(from.owner(), "buffer loads");
}

void primitives::load_to_lds(const buffer& to, const buffer&, const value&, const value&, int, const value&) const {
    lacks(to.owner(), "loads to LDS");
}

void primitives::wait_for_lds(function& f, std::optional<int>) const { lacks(f, "bare barriers"); }
void primitives::bare_barrier(function& f) const { lacks(f, "bare barriers"); }
void primitives::set_priority(function& f, int) const { lacks(f, "bare barriers"); }
void primitives::declare_ring(function& f, int) const { lacks(f, "bare barriers"); }

value primitives::load_transposed(const buffer& piece) const { lacks(piece.owner(), "transposing reads"); }

void primitives::init_mbarrier(const buffer& mbarrier, int) const { lacks(mbarrier.owner(), "mbarriers"); }
void primitives::publish_mbarriers(function& f) const { lacks(f, "mbarriers"); }
void primitives::cluster_arrive(function& f) const { lacks(f, "clusters"); }
void primitives::cluster_wait(function& f) const { lacks(f, "clusters"); }
void primitives::arrive(const buffer& mbarrier) const { lacks(mbarrier.owner(), "mbarriers"); }
void primitives::arrive_at_peer(const buffer& mbarrier, const value&) const { lacks(mbarrier.owner(), "clusters"); }
void primitives::arrive_after_copies(const buffer& mbarrier) const { lacks(mbarrier.owner(), "mbarriers"); }
void primitives::expect_bytes(const buffer& mbarrier, int) const { lacks(mbarrier.owner(), "mbarriers"); }
void primitives::wait_mbarrier(const buffer& mbarrier, const value&) const { lacks(mbarrier.owner(), "mbarriers"); }

void primitives::store_to_peer(const buffer& to, const value&, const buffer&, const value&) const {
    lacks(to.owner(), "clusters");
}

} // namespace ingot::gpu
