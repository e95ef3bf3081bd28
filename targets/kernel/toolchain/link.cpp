#include "targets/kernel/toolchain/link.hpp"

#include "src/base/files.hpp"
#include "src/base/fork.hpp"

#include <ingot/error.hpp>

#include <lld/Common/Driver.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/FileOutputBuffer.h>
#include <llvm/Support/raw_ostream.h>

#include <csignal>
#include <utility>

LLD_HAS_DRIVER(elf)

namespace ingot::kernel {
namespace {

/// lld keeps its state in globals, so there is one link at a time.
struct linker_state {
    bool is_usable = true;
    std::string output;
} linker;

class output_in_memory final : public llvm::FileOutputBuffer {
public:
    output_in_memory(llvm::StringRef path, std::size_t size) : FileOutputBuffer(path), bytes_(size, '\0') {}

    std::uint8_t* getBufferStart() const override { return reinterpret_cast<std::uint8_t*>(bytes_.data()); }
    std::uint8_t* getBufferEnd() const override { return getBufferStart() + bytes_.size(); }
    std::size_t getBufferSize() const override { return bytes_.size(); }
    llvm::Error commit() override {
        linker.output = bytes_;
        return llvm::Error::success();
    }

private:
    mutable std::string bytes_;
};

using made_output = llvm::Expected<std::unique_ptr<llvm::FileOutputBuffer>>;

} // namespace

// Within this library, the next three stand in for functions that LLVM calls; see CMakeLists.txt.

/// For the registration of each LLVM backend that is not linked in.
extern "C" void ingot_absent_backend() {}

/// The process's signals are the caller's, so LLVM installs no handler.
int keep_signal_action(int, const struct sigaction*, struct sigaction*) asm("__wrap_sigaction");
int keep_signal_action(int /*number*/, const struct sigaction* /*action*/, struct sigaction* /*old*/) { return 0; }

/// For `FileOutputBuffer::create`, which would write a temporary file, and set up signals to remove it.
made_output create_output(llvm::StringRef, std::size_t,
                          unsigned) asm("__wrap__ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj");
made_output create_output(llvm::StringRef path, std::size_t size, unsigned /*flags*/) {
    return std::make_unique<output_in_memory>(path, size);
}

std::string link_shared_object(const std::string& object) {
    const descriptor input = make_memory_file(object);
    const std::string input_path = input.path();
    // lld removes an old output, so this is a path at which there can be none.
    const std::string output_path = input_path + "/linked";
    std::string complaints;
    llvm::raw_string_ostream messages(complaints);

    const std::scoped_lock lock(fork_safe_mutex<linker_state>());
    if (!linker.is_usable)
        fail("the linker failed earlier in this process, and cannot run again");
    // Without crash recovery, lld ends the process at a fatal error.
    llvm::CrashRecoveryContext::Enable();
    const lld::Result result = lld::lldMain(
        {"ld.lld", "-shared", "--no-undefined", "--threads=1", input_path.c_str(), "-o", output_path.c_str()}, messages,
        messages, {{lld::Gnu, &lld::elf::link}});
    linker.is_usable = result.canRunAgain;
    if (result.retCode != 0)
        fail("the linker reports: ", complaints);
    return std::exchange(linker.output, {});
}

} // namespace ingot::kernel
