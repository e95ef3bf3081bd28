#pragma once

#include <ingot/ingot.h>
#include <ingot/options.hpp>

struct ingot_onnx_options {
    ingot::onnx_options held;
};

struct ingot_compile_options {
    ingot::compile_options held;
};
