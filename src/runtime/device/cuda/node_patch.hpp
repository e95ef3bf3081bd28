#pragma once

#include <cstdint>

namespace ingot::runtime {

/// A change to a device-updatable node of a graph: up to 8 bytes of its parameters, or its grid.
struct node_patch {
    void* node = nullptr;
    std::uint32_t offset = 0;
    /// With 0, `value` is the grid: 32 bits of x, then 16 each of y and z.
    std::uint32_t bytes = 0;
    std::uint64_t value = 0;
};
static_assert(sizeof(node_patch) == 24);

inline constexpr unsigned patching_threads = 32;

/// The kernel `patch_nodes(patches, count)`, in which each thread applies one. The driver supplies the two functions.
inline constexpr const char* patching_ptx = R"(
.version 7.0
.target sm_60
.address_size 64

.extern .func (.param .b32 status) cudaGraphKernelNodeSetGridDim(.param .b64 node, .param .align 4 .b8 grid[12]);
.extern .func (.param .b32 status) cudaGraphKernelNodeSetParam(.param .b64 node, .param .b64 offset,
                                                               .param .b64 value, .param .b64 bytes);

.visible .entry patch_nodes(.param .u64 patches, .param .u64 count) {
    .local .align 8 .b8 copy[8];
    .reg .pred %is;
    .reg .b32 %block, %threads, %thread, %x, %y, %z, %status;
    .reg .b64 %number, %count, %patch, %node, %offset, %bytes, %value, %copy;

    mov.u32 %block, %ctaid.x;
    mov.u32 %threads, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %thread, %block, %threads, %thread;
    cvt.u64.u32 %number, %thread;
    ld.param.u64 %count, [count];
    setp.ge.u64 %is, %number, %count;
    @%is ret;

    ld.param.u64 %patch, [patches];
    cvta.to.global.u64 %patch, %patch;
    mad.lo.u64 %patch, %number, 24, %patch;
    ld.global.u64 %node, [%patch];
    ld.global.u32 %offset, [%patch + 8];
    ld.global.u32 %bytes, [%patch + 12];
    ld.global.u64 %value, [%patch + 16];
    setp.eq.u64 %is, %bytes, 0;
    @%is bra set_grid;

    st.local.u64 [copy], %value;
    cvta.local.u64 %copy, copy;
    {
        .param .b64 node;
        .param .b64 offset;
        .param .b64 value;
        .param .b64 bytes;
        .param .b32 status;
        st.param.b64 [node], %node;
        st.param.b64 [offset], %offset;
        st.param.b64 [value], %copy;
        st.param.b64 [bytes], %bytes;
        call (status), cudaGraphKernelNodeSetParam, (node, offset, value, bytes);
        ld.param.b32 %status, [status];
    }
    bra check;

set_grid:
    mov.b64 {%x, %y}, %value;
    shr.u32 %z, %y, 16;
    and.b32 %y, %y, 65535;
    {
        .param .b64 node;
        .param .align 4 .b8 grid[12];
        .param .b32 status;
        st.param.b64 [node], %node;
        st.param.b32 [grid], %x;
        st.param.b32 [grid + 4], %y;
        st.param.b32 [grid + 8], %z;
        call (status), cudaGraphKernelNodeSetGridDim, (node, grid);
        ld.param.b32 %status, [status];
    }

check:
    setp.ne.u32 %is, %status, 0;
    @%is trap;
    ret;
}
)";

} // namespace ingot::runtime
