#include "src/runtime/saved/checksum.hpp"
#include "src/runtime/saved/disk_cache.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <span>

#include <link.h>
#include <sys/stat.h>

namespace ingot::runtime {
namespace {

using segment = ElfW(Phdr);

/// The hash of its contents that the linker left in a library, or nothing.
std::string_view build_id_of(const dl_phdr_info& library) {
    for (const segment& notes : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
        if (notes.p_type != PT_NOTE)
            continue;
        const auto aligned = [&](std::size_t offset) {
            const std::size_t unit = std::max<std::size_t>(notes.p_align, 4);
            return (offset + unit - 1) / unit * unit;
        };
        const auto* start = reinterpret_cast<const char*>(library.dlpi_addr + notes.p_vaddr);
        for (std::size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes.p_memsz;) {
            const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(start + at);
            const std::size_t contents = aligned(at + sizeof(*note) + note->n_namesz);
            const std::string_view owner(start + at + sizeof(*note), note->n_namesz);
            if (note->n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU"))
                return {start + contents, note->n_descsz};
            at = aligned(contents + note->n_descsz);
        }
    }
    return {};
}

std::string identity_of(const dl_phdr_info& library) {
    if (const std::string_view id = build_id_of(library); !id.empty())
        return digest_of(id);
    struct stat status = {};
    ::stat(*library.dlpi_name != '\0' ? library.dlpi_name : "/proc/self/exe", &status);
    return to_text(library.dlpi_name, ' ', status.st_size, ' ', status.st_mtim.tv_sec, ' ', status.st_mtim.tv_nsec);
}

} // namespace

std::string library_identity(const void* address) {
    struct search {
        std::uintptr_t address;
        dl_phdr_info found;
    } state{reinterpret_cast<std::uintptr_t>(address), {}};
    const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* data) -> int {
        search& wanted = *static_cast<search*>(data);
        wanted.found = *library;
        return std::ranges::any_of(std::span(library->dlpi_phdr, library->dlpi_phnum), [&](const segment& each) {
            return each.p_type == PT_LOAD && wanted.address - library->dlpi_addr - each.p_vaddr < each.p_memsz;
        });
    };
    if (dl_iterate_phdr(visit, &state) == 0)
        fail("no loaded library has the address ", address);
    return identity_of(state.found);
}

} // namespace ingot::runtime
