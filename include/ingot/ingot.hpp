#pragma once

// All public headers. What the verify headers declare is in the library ingot::verify.
#include <ingot/argument.hpp>
#include <ingot/builder.hpp>
#include <ingot/device.hpp>
#include <ingot/element_type.hpp>
#include <ingot/error.hpp>
#include <ingot/executable.hpp>
#include <ingot/expr.hpp>
#include <ingot/generate.hpp>
#include <ingot/index_map.hpp>
#include <ingot/instruction.hpp>
#include <ingot/literal.hpp>
#include <ingot/make_op.hpp>
#include <ingot/matcher.hpp>
#include <ingot/module.hpp>
#include <ingot/onnx.hpp>
#include <ingot/operation.hpp>
#include <ingot/pass.hpp>
#include <ingot/precision.hpp>
#include <ingot/program.hpp>
#include <ingot/shape.hpp>
#include <ingot/target.hpp>
#include <ingot/text.hpp>
#include <ingot/value.hpp>
#include <ingot/verify.hpp>
#include <ingot/verify_program.hpp>
