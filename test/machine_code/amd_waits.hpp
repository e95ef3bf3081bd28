#pragma once

#include <string>
#include <string_view>
#include <vector>

/// A check of AMD machine code that needs no card.
///
/// AMD's hardware does not stall an instruction whose operand is still being loaded. The code itself must wait, until a
/// counter of outstanding operations has fallen far enough. The simulator stops short of LLVM's back end, which places
/// those waits, so this follows them along every path through a kernel, by the rules of the ISA manuals:
///
/// | operation                | gfx9, gfx10 and 11, gfx12   | completes in order with              |
/// |--------------------------|-----------------------------|--------------------------------------|
/// | load from memory         | vmcnt, vmcnt, loadcnt       | those loads, and on gfx9 with stores |
/// | load straight to LDS     | vmcnt only                  | the same                             |
/// | store to memory          | vmcnt, vscnt, storecnt      |                                      |
/// | access to LDS, permute   | lgkmcnt, lgkmcnt, dscnt     | each other                           |
/// | scalar load              | lgkmcnt, lgkmcnt, kmcnt     | nothing                              |
/// | flat access              | both of the first two kinds | nothing                              |
///
/// After a wait for a count of n, an operation is complete if n or more that keep order with it have followed it.
namespace ingot::test {

/// What is wrong with a kernel, given as LLVM's assembly. Each finding quotes its lines.
///
/// - A register is read or written before the load that writes it is complete.
/// - A barrier is reached before the wave's accesses to LDS are complete.
/// - LDS is read after a barrier that a load to LDS was still in flight across.
/// - A load to LDS has a constant offset, which would move its place in LDS too.
std::vector<std::string> check_amd_waits(std::string_view assembly);

} // namespace ingot::test
