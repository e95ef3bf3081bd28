#include "src/base/pages.hpp"

#include "src/base/files.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <atomic>

#include <sys/mman.h>
#include <unistd.h>

namespace ingot {
namespace {

/// A process has some 65,000 mappings, so small blocks get none.
constexpr std::size_t least_mapped_bytes = std::size_t{64} << 10U;

enum class backing : std::uint8_t { memory, moving, file };

struct own_pages {
    std::size_t bytes = 0;
    backing state = backing::memory;

    void operator()(void* start) const { ::munmap(start, bytes); }
};

/// Other threads may be reading, so one call swaps the pages for others with the same contents.
bool back_with_file(void* start, std::size_t bytes) {
    const descriptor file = make_nameless_file({static_cast<const char*>(start), bytes});
    void* copy = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (copy == MAP_FAILED)
        return false;
    if (::mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED)
        return true;
    ::munmap(copy, bytes);
    return false;
}

} // namespace

argument allocate_pages(std::size_t bytes) {
    const shape s{uint8_type, std::vector{bytes}};
    if (bytes < least_mapped_bytes)
        return argument{s};
    void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        throw out_of_memory(to_text("out of memory: cannot allocate ", bytes, " bytes on the host"));
    // Faults on small pages would take longer than the read that fills them.
    ::madvise(start, bytes, MADV_HUGEPAGE);
    return {s, start, std::shared_ptr<void>(start, own_pages{bytes})};
}

argument move_to_pages(std::string bytes) {
    constexpr std::size_t step = std::size_t{1} << 20U;
    const auto page = static_cast<std::size_t>(::getpagesize());
    argument copy = allocate_pages(bytes.size());
    // Each step ends with a page, and gives up the whole pages that it has copied.
    for (std::size_t done = 0; done < bytes.size();) {
        char* from = bytes.data() + done;
        const std::size_t to_page = -reinterpret_cast<std::uintptr_t>(from) % page;
        const std::size_t count = std::min(to_page + step, bytes.size() - done);
        std::copy_n(from, count, copy.data() + done);
        if (bytes.size() >= least_mapped_bytes && count >= to_page + page)
            ::madvise(from + to_page, (count - to_page) / page * page, MADV_DONTNEED);
        done += count;
    }
    return copy;
}

void release_pages(const argument& weights) {
    auto* pages = std::get_deleter<own_pages>(weights.owner());
    if (pages == nullptr)
        return;
    void* start = const_cast<void*>(weights.owner().get());
    const std::atomic_ref state(pages->state);
    if (backing found = backing::memory; state.compare_exchange_strong(found, backing::moving))
        state = back_with_file(start, pages->bytes) ? backing::file : backing::memory;
    else if (found == backing::file)
        ::madvise(start, pages->bytes, MADV_DONTNEED);
}

} // namespace ingot
