#include "targets/kernel/toolchain/link.hpp"

#include <ingot/error.hpp>

#include <lld/Common/Driver.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/raw_ostream.h>

#include <fstream>
#include <mutex>

LLD_HAS_DRIVER(elf)

/// Stands in for the registration of each LLVM backend that is not linked in; see CMakeLists.txt.
extern "C" void ingot_absent_backend() {}

namespace ingot::kernel {
namespace {

/// lld reads and writes only files.
class temporary_file {
public:
    explicit temporary_file(const std::string& contents = {}) {
        if (const std::error_code problem = llvm::sys::fs::createTemporaryFile("ingot", "o", path_))
            fail("cannot make a temporary file (", problem.message(), "); set TMPDIR to a writable folder");
        remover_.setFile(path_);
        std::ofstream(path(), std::ios::binary) << contents;
    }

    const char* path() { return path_.c_str(); }
    std::string contents() { return to_text(std::ifstream(path(), std::ios::binary).rdbuf()); }

private:
    llvm::SmallString<128> path_;
    llvm::FileRemover remover_;
};

} // namespace

std::string link_shared_object(const std::string& object) {
    temporary_file input(object);
    temporary_file output;
    std::string complaints;
    llvm::raw_string_ostream messages(complaints);

    // lld keeps its state in globals, and leaves through crash recovery when it meets a fatal error. Recovery takes
    // over the process's signal handlers, so it is on only during a link.
    static std::mutex mutex;
    static bool usable = true;
    const std::scoped_lock lock(mutex);
    if (!usable)
        fail("the linker crashed earlier in this process, and cannot run again");
    llvm::CrashRecoveryContext::Enable();
    // With --mmap-output-file, lld writes the output directly. Otherwise it renames a temporary file, whose entry stays
    // for good on LLVM's list of files to remove at a signal, and each link takes longer than the last.
    const lld::Result result = lld::lldMain(
        {"ld.lld", "-shared", "--no-undefined", "--threads=1", "--mmap-output-file", input.path(), "-o", output.path()},
        messages, messages, {{lld::Gnu, &lld::elf::link}});
    llvm::CrashRecoveryContext::Disable();
    usable = result.canRunAgain;
    if (result.retCode != 0)
        fail("the linker reports: ", complaints);
    return output.contents();
}

} // namespace ingot::kernel
