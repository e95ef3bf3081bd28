#include <ingot/warning.hpp>

#include <atomic>
#include <cstdio>

namespace ingot {
namespace {

void print(const std::string& message) { std::fputs(("ingot: warning: " + message + '\n').c_str(), stderr); }

std::atomic<warning_handler> current = print;

} // namespace

warning_handler set_warning_handler(warning_handler handler) {
    return current.exchange(handler != nullptr ? handler : print);
}

void warn(const std::string& message) { current.load()(message); }

} // namespace ingot
