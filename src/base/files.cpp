#include "src/base/files.hpp"

#include <ingot/error.hpp>
#include <ingot/interrupt.hpp>

#include <array>
#include <filesystem>
#include <random>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ingot {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view verb, const std::error_code& cause = {errno, std::generic_category()}) {
    fail("cannot ", verb, " the file: ", cause.message());
}

bool write_all(const descriptor& file, std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
        if (written < 0 && errno != EINTR)
            return false;
        bytes.remove_prefix(std::max<ssize_t>(written, 0));
    }
    return true;
}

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
        if (!write_all(file_, bytes))
            fail_to("write");
    }

    void rename_to(const fs::path& path) {
        const std::string self = file_.path();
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

file_version version_of(const descriptor& file) {
    struct stat status = {};
    if (file.get() < 0 || ::fstat(file.get(), &status) != 0)
        fail_to("read");
    if (!S_ISREG(status.st_mode))
        fail_to("read",
                std::make_error_code(S_ISDIR(status.st_mode) ? std::errc::is_a_directory : std::errc::not_supported));
    return {status.st_ino, static_cast<std::size_t>(status.st_size), {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

[[noreturn]] void fail_as_changed() { fail("the file changed while it was read; try again once it is whole"); }

} // namespace

descriptor::~descriptor() {
    if (number_ >= 0)
        ::close(number_);
}

// Opening a pipe must not wait.
input_file::input_file(const std::string& path)
    : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)), version_(version_of(file_)) {}

void input_file::expect_version(const file_version& earlier) const {
    if (version_of(file_) != earlier)
        fail_as_changed();
}

void input_file::read(std::size_t offset, std::span<char> to) const {
    constexpr std::size_t between_interrupts = std::size_t{16} << 20U;
    for (std::size_t done = 0; done < to.size();) {
        check_interrupt();
        const ssize_t count = ::pread(file_.get(), to.data() + done, std::min(to.size() - done, between_interrupts),
                                      static_cast<off_t>(offset + done));
        if (count == 0)
            fail_as_changed();
        if (count < 0 && errno != EINTR)
            fail_to("read");
        done += std::max<ssize_t>(count, 0);
    }
    expect_version(version_);
}

byte_source::byte_source(std::string_view bytes)
    : size(bytes.size()),
      read([bytes](std::size_t offset, std::span<char> to) { bytes.copy(to.data(), to.size(), offset); }) {}

byte_source::byte_source(const input_file& file)
    : size(file.size()), read([&file](std::size_t offset, std::span<char> to) { file.read(offset, to); }) {}

descriptor make_memory_file(std::string_view bytes) {
    descriptor file(::memfd_create("ingot-kernel", MFD_CLOEXEC));
    if (file.get() < 0 || !write_all(file, bytes))
        fail("cannot hold a kernel's code in a memory file: ", std::generic_category().message(errno));
    return file;
}

descriptor make_nameless_file(std::string_view bytes) {
    // A write beyond the limit on a file's size would raise a signal.
    rlimit limit = {};
    ::getrlimit(RLIMIT_FSIZE, &limit);
    // /tmp comes last, as it is often memory itself.
    for (const char* folder : std::array<const char*, 3>{std::getenv("TMPDIR"), "/var/tmp", "/tmp"}) {
        if (folder == nullptr || *folder == '\0' || bytes.size() > limit.rlim_cur)
            continue;
        std::string name = to_text(folder, "/ingot-XXXXXX");
        descriptor file(::mkostemp(name.data(), O_CLOEXEC));
        if (file.get() >= 0 && ::unlink(name.c_str()) == 0 && write_all(file, bytes))
            return file;
    }
    return descriptor(-1);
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
