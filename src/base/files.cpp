#include "src/base/files.hpp"

#include <ingot/error.hpp>

#include <filesystem>
#include <random>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ingot {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view verb, const std::error_code& cause = {errno, std::generic_category()}) {
    fail("cannot ", verb, " the file: ", cause.message());
}

class descriptor {
public:
    explicit descriptor(int number) : number_(number) {}
    descriptor(const descriptor&) = delete;
    descriptor& operator=(const descriptor&) = delete;
    ~descriptor() {
        if (number_ >= 0)
            ::close(number_);
    }

    int get() const { return number_; }

private:
    int number_;
};

/// A file that is to take another's place. Where the file system allows, it has no name until it is whole, so that a
/// kill leaves nothing behind.
class draft {
public:
    explicit draft(const fs::path& folder) : name_(folder / unused_name()), file_(create(folder)) {
        if (file_.get() < 0)
            fail_to("write");
    }
    draft(const draft&) = delete;
    draft& operator=(const draft&) = delete;
    ~draft() {
        if (is_named_)
            ::unlink(name_.c_str());
    }

    int get() const { return file_.get(); }

    void write(std::string_view bytes) const {
        while (!bytes.empty()) {
            const ssize_t written = ::write(get(), bytes.data(), bytes.size());
            if (written < 0 && errno != EINTR)
                fail_to("write");
            bytes.remove_prefix(std::max<ssize_t>(written, 0));
        }
    }

    void rename_to(const fs::path& path) {
        const std::string self = "/proc/self/fd/" + std::to_string(get());
        if (!is_named_ && ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) != 0)
            fail_to("write");
        is_named_ = true;
        if (::rename(name_.c_str(), path.c_str()) != 0)
            fail_to("write");
        is_named_ = false;
    }

private:
    static std::string unused_name() {
        std::random_device random;
        return std::string(draft_prefix) + std::to_string(std::uniform_int_distribution<std::uint64_t>()(random));
    }

    int create(const fs::path& folder) {
        constexpr mode_t as_umask_allows = 0666;
        if (::access("/proc/self/fd", X_OK) == 0)
            if (const int file = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, as_umask_allows); file >= 0)
                return file;
        const int file = ::open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, as_umask_allows);
        is_named_ = file >= 0;
        return file;
    }

    fs::path name_;
    bool is_named_ = false;
    descriptor file_;
};

/// Unlike `canonical`, it also follows a link to a file that does not exist yet.
fs::path follow_links(fs::path path) {
    constexpr int most_links = 40;
    for (int followed = 0; followed < most_links; ++followed) {
        std::error_code is_no_link;
        const fs::path next = fs::read_symlink(path, is_no_link);
        if (is_no_link)
            return path;
        path = path.parent_path() / next;
    }
    fail_to("write", std::make_error_code(std::errc::too_many_symbolic_link_levels));
}

struct unmapper {
    std::size_t size = 0;

    void operator()(void* mapping) const { ::munmap(mapping, size); }
};

} // namespace

mapped_file map_file(const std::string& path) {
    // Opening a pipe must not wait. The size is that of the file that was opened, which another may replace.
    const descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status = {};
    if (file.get() < 0 || ::fstat(file.get(), &status) != 0)
        fail_to("read");
    if (!S_ISREG(status.st_mode))
        fail_to("read",
                std::make_error_code(S_ISDIR(status.st_mode) ? std::errc::is_a_directory : std::errc::not_supported));
    const auto size = static_cast<std::size_t>(status.st_size);
    if (size == 0)
        return {};

    void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (address == MAP_FAILED)
        fail_to("read");
    return {{static_cast<const char*>(address), size}, std::shared_ptr<void>{address, unmapper{size}}};
}

void release_pages(const mapped_file& part) {
    if (std::get_deleter<unmapper>(part.owner) == nullptr || part.bytes.empty())
        return;
    const std::size_t into_page =
        reinterpret_cast<std::uintptr_t>(part.bytes.data()) % static_cast<std::size_t>(::getpagesize());
    ::madvise(const_cast<char*>(part.bytes.data()) - into_page, part.bytes.size() + into_page, MADV_DONTNEED);
}

void release_pages(const argument& tensor) {
    release_pages(mapped_file{{tensor.data(), tensor.get_shape().bytes()}, tensor.owner()});
}

void replace_file(const std::string& path, std::span<const std::string_view> pieces, durability wanted) {
    struct stat old = {};
    const bool exists = ::stat(path.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        fail("cannot write the file: a folder, a device or a pipe has that name");

    const fs::path target = follow_links(path);
    const fs::path folder = target.has_parent_path() ? target.parent_path() : ".";
    draft next(folder);
    if (exists)
        ::fchmod(next.get(), old.st_mode & ACCESSPERMS);
    for (const std::string_view piece : pieces)
        next.write(piece);
    if (wanted == durability::on_disk && ::fsync(next.get()) != 0)
        fail_to("write");
    next.rename_to(target);
    if (wanted == durability::on_disk)
        ::fsync(descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)).get());
}

} // namespace ingot
