#pragma once

#include <string>

namespace ingot::kernel {

/// Links one ELF object into a shared object. It is an error if the object needs any other symbol.
std::string link_shared_object(const std::string& object);

} // namespace ingot::kernel
