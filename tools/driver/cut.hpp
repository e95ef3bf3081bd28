#pragma once

#include <ingot/program.hpp>

/// Parts of a program as programs of their own. A position counts in the main module's `instructions()`.
namespace ingot::driver {

/// True if it computes one tensor, and so can end a part.
bool can_end_part(instruction_ref ins);

struct part {
    program code;
    /// For each new parameter, the position of the instruction that it stands for.
    std::map<std::string, std::size_t> sources;
};

/// The program that gives the result at `last`. What that needs from ahead of `first` becomes a parameter, apart from
/// literals, tuples, and tensors whose sizes come from data. The program's own parameters stay, to give the sizes.
part cut(program p, std::size_t first, std::size_t last);

/// Drops `count` instructions from the end, of which the return is one. Unless `size` is 0, it keeps only that many.
program trim(program p, std::size_t count, std::size_t size);

/// Makes a parameter of each literal of several floats, so that a model's shape can be shared without its weights.
void replace_literals(program& p);

} // namespace ingot::driver
