#pragma once

#include <ingot/module.hpp>
#include <ingot/pass.hpp>

/// Ingot's own passes. Each is in the file of its name.
namespace ingot::passes {

/// Runs float32 products and convolutions in a 16-bit type, and stores activations in it where that is safe.
struct lower_precision {
    element_type type = half_type;
    /// Globs of the nodes that it leaves alone.
    std::vector<std::string> keep_fp32;

    static std::string name() { return "lower_precision"; }
    void apply(module& m) const;
};

/// Leaves only primitives and views.
struct decompose {
    /// Says of an op that has both a kernel of its own and a decomposition whether the target takes the kernel.
    std::function<bool(instruction_ref)> keeps;

    static std::string name() { return "decompose"; }
    void apply(module& m) const;
};

/// Computes what depends only on literals, where the result takes no more room than they do.
struct fold_constants {
    static std::string name() { return "fold_constants"; }
    static void apply(module& m);
};

/// Turns a literal that is one value into a broadcast, and one that counts into an `iota`.
struct shrink_literals {
    static std::string name() { return "shrink_literals"; }
    static void apply(module& m);
};

struct eliminate_common_subexpression {
    static std::string name() { return "eliminate_common_subexpression"; }
    static void apply(module& m);
};

/// A concat that begins with all parts of an earlier one, as in a dense block, takes that one in their place. Both can
/// then lie in one buffer.
struct nest_concats {
    static std::string name() { return "nest_concats"; }
    static void apply(module& m);
};

/// Drops views that do nothing, and merges neighbours.
struct simplify_views {
    static std::string name() { return "simplify_views"; }
    static void apply(module& m);
};

/// Moves elementwise work ahead of broadcasts, where there is less of it, and ahead of reshapes and transposes.
struct hoist_elementwise {
    static std::string name() { return "hoist_elementwise"; }
    static void apply(module& m);
};

/// Identities of arithmetic that hold for every input.
struct simplify_algebra {
    static std::string name() { return "simplify_algebra"; }
    static void apply(module& m);
};

/// Makes one product of those that multiply the same value by different weights.
struct merge_dots {
    static std::string name() { return "merge_dots"; }
    static void apply(module& m);
};

/// A batch of products with the same right operand is one product with more rows.
struct flatten_dots {
    static std::string name() { return "flatten_dots"; }
    static void apply(module& m);
};

/// Leaves one `fused` instruction for each kernel, and the concats that those write in place.
/// What is a kernel already stays as it is.
struct fuse {
    /// True if the target's reduce kernels can also reduce short runs of a row; see `kernel_domain::groups`.
    bool takes_groups = false;
    /// Says of a product whether its kernel can take a *dual*: a second one with the same left operand and shape, whose
    /// result meets the first one's, as in a gated activation.
    std::function<bool(instruction_ref product)> takes_dual;
    /// If false, each op gets a kernel of its own, with only the views that it reads through.
    bool joins_ops = true;
    /// Those of the target's own passes that the body of a `group` needs in order to be one kernel.
    std::vector<pass> group_passes;
    /// The module is such a body, so nothing is stored that can be computed again.
    bool is_group = false;

    static std::string name() { return "fuse"; }
    void apply(module& m) const;
};

/// Chooses the order in which each kernel walks its domain, and lays its results out in that order.
struct choose_layouts {
    static std::string name() { return "choose_layouts"; }
    static void apply(module& m);
};

/// Makes one launch of small map kernels that don't depend on each other. Only the GPU's generator takes the result.
struct merge_maps {
    static std::string name() { return "merge_maps"; }
    static void apply(module& m);
};

/// From a program of primitives to the simplest one.
std::vector<pass> simplification();

} // namespace ingot::passes
