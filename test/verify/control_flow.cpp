// Programs that the host steers, and outputs that are tied to inputs.

#include <ingot/text.hpp>
#include <ingot/verify_program.hpp>

namespace ingot::test {
namespace {

void add(const std::string& name, const std::string& text, const std::map<std::string, std::string>& tie = {}) {
    verify_case added{"control_flow/" + name, [text] { return parse_text(text); }, "control_flow"};
    added.options.compile.tie = tie;
    register_verify_case(std::move(added));
}

void add_branches_and_loops() {
    add("branch_on_data", R"(
        x = @param "x" : float[a, 8]
        sum = reduce_sum(x)
        zero = @literal float[1, 1] {0}
        positive = greater(sum, zero)
        twice = @module { p = @param "p" : float[a, 8]  q = concat(p, p) }
        once = @module { p = @param "p" : float[a, 8]  q = exp(p) }
        chosen = if{defines=[rows]}(positive, x) [twice, once]
        y = get_tuple_elem(chosen)
        z = softmax(y))");
    add("recurrence", R"(
        x = @param "x" : half[steps, b, 16]
        h = @param "h" : half[b, 16]
        w = @param "w" : half[16, 16]
        step = @module {
            h = @param "h" : half[b, 16]
            x = @param "x" : half[steps, b, 16]
            w = @param "w" : half[16, 16]
            list = sizes{values=[i]}()
            at = squeeze(list)
            row = gather(x, at)
            mixed = dot(h, w)
            sum = add(mixed, row)
            next = tanh(sum)
            @return(next, next)
        }
        all = loop{trips=min(steps, 4), carried=1, defines=[i]}(h, x, w) [step]
        last = get_tuple_elem{index=0}(all)
        each = get_tuple_elem{index=1}(all)
        @return(last, each))");
    add("doubling_until_long", R"(
        x = @param "x" : int32[a]
        yes = @literal bool[] {1}
        step = @module {
            go = @param "go" : bool[]
            p = @param "p" : int32[n]
            q = concat(p, p)
            list = sizes{values=[n < 20]}()
            flag = squeeze(list)
            more = convert{target_type=bool_type}(flag)
            @return(more, q)
        }
        all = loop{trips=9, carried=2, conditional=1, defines=[i, n]}(yes, x) [step]
        y = get_tuple_elem{index=1}(all))");
    add("length_from_data", R"(
        x = @param "x" : float[a]
        y = neg(x)
        above = greater(x, y)
        ones = convert{target_type=int64_type}(above)
        count = reduce_sum(ones)
        known = read_sizes{defines=[n]}(count)
        z = slice{axes=[0], starts=[0], ends=[n]}(y))");
}

void add_ties() {
    add("growing_cache", R"(
        x = @param "x" : half[a, s, 16]
        w = @literal half[16, 16] {0.25}
        past = @param "past" : half[a, 2, p, 8]
        ws = multibroadcast{out_lens=[a, 16, 16]}(w)
        k = dot(x, ws)
        heads = reshape{dims=[a, s, 2, 8], allowzero=1}(k)
        rows = transpose{permutation=[0, 2, 1, 3]}(heads)
        present = concat{axis=2}(past, rows)
        top = reduce_max{axes=[2]}(present)
        @return(present as "present", top))",
        {{"present", "past"}});
    add("growing_along_the_last_axis", R"(
        x = @param "x" : float[3, s]
        past = @param "past" : float[3, p]
        y = exp(x)
        present = concat{axis=1}(past, y, x, y)
        @return(present as "present", y))",
        {{"present", "past"}});
    add("fixed_cache", R"(
        rows = @param "rows" : half[a, 2, s, 8]
        lengths = @param "lengths" : int32[a]
        past = @param "past" : half[a, 2, 70, 8]
        present = concat_past_present{kv_num_heads=2}(rows, lengths, past)
        @return(present as "present"))",
        {{"present", "past"}});
    add("cache_that_grows_by_zeros", R"(
        x = @param "x" : float[2, 2, 8, 1]
        mask = @param "mask" : float[total]
        past = @param "past" : float[2, 2, p, 8]
        starts = @literal int64[2] {0, 1}
        rows = transpose{permutation=[0, 1, 3, 2]}(x)
        longer = pad{pads=[0, 0, 0, 0, 0, 0, max(p, total + 2) - p, 0]}(past)
        present = write_rows{axis=2}(longer, rows, starts)
        top = reduce_sum{axes=[2]}(present)
        @return(present as "present", top))",
        {{"present", "past"}});
}

const bool registered = (add_branches_and_loops(), add_ties(), true);

} // namespace
} // namespace ingot::test
