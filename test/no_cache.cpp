// Linked into every test program, so that none reads or fills the user's kernel cache.

#include <cstdlib>

namespace {

[[maybe_unused]] const int turned_off = setenv("INGOT_CACHE_DIR", "/dev/null", 1);

} // namespace
