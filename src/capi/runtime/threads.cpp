#include "src/capi/runtime/handles.hpp"

#include <ingot/threads.hpp>

using namespace ingot;
using namespace ingot::capi;

ingot_status ingot_set_threads(int count) {
    return guarded([&] { set_threads(count); });
}

ingot_status ingot_get_threads(int* count) {
    return guarded([&] { *required(count, "count") = get_threads(); });
}
