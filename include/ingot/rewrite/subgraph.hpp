#pragma once

#include <ingot/module.hpp>

/// Taking a part out of a module, and putting one in. `module::insert_inline` copies any module to any place.
namespace ingot {

struct subgraph {
    module body;
    /// The values of the original module that the body's parameters and outputs stand for.
    std::vector<instruction_ref> inputs;
    std::vector<instruction_ref> results;
};

/// Copies some instructions of one module, in any order, into a new one, and leaves theirs as it is. The results are
/// those that are used elsewhere. Literals of one element are copied too, and with `with_views` so are the views of
/// one input through which the members read.
subgraph extract_subgraph(const std::vector<instruction_ref>& members, bool with_views = false);

/// The same for a boundary that the caller has chosen: fills the empty module `body`. Each member follows its inputs.
void copy_subgraph(module& body, const std::vector<instruction_ref>& members,
                   const std::vector<instruction_ref>& inputs, const std::vector<instruction_ref>& results);

/// Replaces the results of a group or a fused kernel by a copy of its body, or those of an `if` by one of its branches.
void inline_body(module& m, instruction_ref ins, std::size_t branch = 0);

} // namespace ingot
