#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

using match::arg;
using match::name;

/// A view of one input that gives each element where it was.
struct drop_identity {
    static bool changes_nothing(instruction_ref ins) {
        if (!ins->get_operator().is_view() || ins->inputs().size() != 1 ||
            ins->get_shape() != ins->input(0)->get_shape())
            return false;
        // One that moves no dimension is there only to be stored.
        if (ins->is<op::stored_transpose>() && std::ranges::is_sorted(ins->as<op::stored_transpose>().permutation))
            return false;
        const tensor_index index = index_symbols("i", ins->dims());
        const std::vector<index_source> sources = sources_of(ins, index);
        return sources.size() == 1 && sources[0].index == index && proved(sources[0].when);
    }

    static auto matcher() { return match::where(changes_nothing); }
    static void apply(module& m, const match::result& found) {
        m.replace_instruction(found.root, found.root->input(0));
    }
};

/// However one value is rearranged, cut or repeated, it is that value everywhere.
struct view_of_one_value {
    static auto matcher() {
        return name("reshape", "transpose", "slice", "multibroadcast",
                    "unfold")(arg(0)(name("multibroadcast")(arg(0)(match::where(is_scalar_literal)).bind("value"))));
    }
    static void apply(module& m, const match::result& found) {
        builder b{m, found.root};
        instruction_ref value =
            b.constant(literal{found["value"]->get_literal().get_argument().reshape(shape{found.root->type()})});
        m.replace_instruction(found.root, b.broadcast(value, found.root->dims()));
    }
};

struct merge_reshapes {
    static auto matcher() { return name("reshape")(arg(0)(name("reshape").bind("inner"))); }
    static void apply(module& m, const match::result& found) {
        m.replace_instruction(found.root, builder{m, found.root}.reshape(found["inner"]->input(0), found.root->dims()));
    }
};

/// A broadcast that repeats nothing need not keep two reshapes apart.
struct reshape_of_plain_broadcast {
    static bool repeats_nothing(instruction_ref ins) {
        return ins->get_shape().element_count() == ins->input(0)->get_shape().element_count() &&
               ins->dims().size() >= ins->input(0)->dims().size() &&
               std::equal(ins->input(0)->dims().rbegin(), ins->input(0)->dims().rend(), ins->dims().rbegin());
    }

    static auto matcher() {
        return name("reshape")(arg(0)(name("multibroadcast")(match::where(repeats_nothing)).bind("inner")));
    }
    static void apply(module& m, const match::result& found) { merge_reshapes::apply(m, found); }
};

struct merge_broadcasts {
    static auto matcher() { return name("multibroadcast")(arg(0)(name("multibroadcast").bind("inner"))); }
    static void apply(module& m, const match::result& found) {
        m.replace_instruction(found.root,
                              builder{m, found.root}.broadcast(found["inner"]->input(0), found.root->dims()));
    }
};

struct merge_transposes {
    static auto matcher() { return name("transpose")(arg(0)(name("transpose").bind("inner"))); }
    static void apply(module& m, const match::result& found) {
        instruction_ref inner = found["inner"];
        const auto order = permute(inner->as<op::transpose>().permutation, found.root->as<op::transpose>().permutation);
        m.replace_instruction(found.root, builder{m, found.root}.transpose(inner->input(0), order));
    }
};

/// A transpose that moves only dimensions of size 1 is a reshape, which merges with more and copies no literal.
struct transpose_of_ones {
    static bool keeps_order(instruction_ref ins) {
        std::vector<std::int64_t> moved = ins->as<op::transpose>().permutation;
        std::erase_if(moved, [&](std::int64_t axis) { return ins->input(0)->dims()[axis] == 1; });
        return std::ranges::is_sorted(moved);
    }

    static auto matcher() { return name("transpose")(match::where(keeps_order)); }
    static void apply(module& m, const match::result& found) {
        instruction_ref source = found.root->input(0);
        if (source->is<op::reshape>())
            source = source->input(0);
        m.replace_instruction(found.root, builder{m, found.root}.reshape(source, found.root->dims()));
    }
};

/// A gather at one fixed position is a slice, and needs no bounds check in the kernel.
struct gather_at_literal {
    static auto matcher() { return name("gather")(arg(1)(match::where(is_scalar_literal))); }
    static void apply(module& m, const match::result& found) {
        instruction_ref data = found.root->input(0);
        const std::int64_t axis = found.root->as<op::gather>().axis;
        const expr& extent = data->dims()[normalize_axis(axis, data->dims().size())];
        const std::int64_t given = found.root->input(1)->get_literal().to_vector<std::int64_t>().at(0);
        if (given < -expr::largest_size || (given < 0 && !is_signed(found.root->input(1)->type())))
            return;
        const expr position = given < 0 ? extent + given : given;
        if (!proved(less_equal(0, position)) || !proved(less(position, extent)))
            return;
        builder b{m, found.root};
        m.replace_instruction(found.root, b.reshape(b.slice(data, axis, position, position + 1), found.root->dims()));
    }
};

/// A slice that is exactly one part of a concat is that part.
struct part_of_concat {
    static auto matcher() { return name("slice")(arg(0)(name("concat").bind("whole"))); }
    static void apply(module& m, const match::result& found) {
        const tensor_index index = index_symbols("i", found.root->dims());
        for (const index_source& from : sources_of(found["whole"], sources_of(found.root, index).at(0).index)) {
            instruction_ref part = found["whole"]->input(from.input);
            if (proved(from.when) && from.index == index && part->dims() == found.root->dims()) {
                m.replace_instruction(found.root, part);
                return;
            }
        }
    }
};

/// Drops empty parts, and nests a concat that has more inputs than a kernel should take.
struct tidy_concat {
    static constexpr std::size_t widest = 32;

    static auto matcher() { return name("concat"); }
    static void apply(module& m, const match::result& found) {
        const operation concat = found.root->get_operator();
        const std::size_t axis = normalize_axis(found.root->as<op::concat>().axis, found.root->dims().size());
        std::vector<instruction_ref> parts = found.root->inputs();
        std::erase_if(parts, [&](instruction_ref part) { return part->dims()[axis] == 0; });
        if (parts.empty() || (parts.size() == found.root->inputs().size() && parts.size() <= widest))
            return;
        builder b{m, found.root};
        while (parts.size() > 1) {
            std::vector<instruction_ref> joined;
            for (std::size_t first = 0; first < parts.size(); first += widest) {
                const auto some = std::span{parts}.subspan(first, std::min(widest, parts.size() - first));
                joined.push_back(some.size() == 1 ? some[0] : b.add(concat, {some.begin(), some.end()}));
            }
            parts = std::move(joined);
        }
        m.replace_instruction(found.root, b.reshape(parts[0], found.root->dims()));
    }
};

} // namespace

void simplify_views::apply(module& m) {
    match::find_matches(m, drop_identity{}, view_of_one_value{}, merge_reshapes{}, reshape_of_plain_broadcast{},
                        merge_broadcasts{}, merge_transposes{}, transpose_of_ones{}, gather_at_literal{},
                        part_of_concat{}, tidy_concat{});
}

} // namespace ingot::passes
