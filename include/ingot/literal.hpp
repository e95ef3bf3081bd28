#pragma once

// A literal is an argument that never changes, and is defined beside it.
#include <ingot/argument.hpp>
