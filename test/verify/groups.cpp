// Groups of a user's own, most of which fusion would not have made one kernel.

#include <ingot/rewrite/fused_group.hpp>
#include <ingot/text.hpp>
#include <ingot/verify_program.hpp>

namespace ingot::test {
namespace {

/// All ops are in the group but those that come from "outside". `T` stands for each of the types.
void add(const std::string& name, const std::string& text, const std::vector<std::string>& types = {"float", "half"}) {
    for (const std::string& type : types) {
        std::string typed = text;
        for (std::size_t at = 0; (at = typed.find('T', at)) != std::string::npos;)
            typed.replace(at, 1, type);
        const auto create = [typed] {
            program p = parse_text(typed);
            std::vector<instruction_ref> members = p.get_main_module()->instructions();
            std::erase_if(members, [](auto ins) { return ins->name().starts_with('@') || ins->origin() == "outside"; });
            fuse_group(*p.get_main_module(), members);
            return p;
        };
        register_verify_case({"groups/" + name + "/" + type, create, "groups"});
    }
}

void add_products() {
    // exp(0) is not 0, so the tiles' edges must be cleared after it.
    add("computed_operands", R"(
        x = @param "x" : T[m, 37]
        w = @param "w" : T[37, 21]
        a = exp(x)
        b = cos(w)
        p = dot(a, b)
        y = gelu(p))");
    add("computed_operand_of_whole_tiles", R"(
        x = @param "x" : T[128, 64]
        g = @param "g" : T[128, 64]
        w = @param "w" : T[64, 128]
        gate = sigmoid(g)
        a = mul(x, gate)
        y = dot(a, w))");
    add("computed_row", R"(
        x = @param "x" : T[1, 203]
        w = @param "w" : T[203, 70]
        a = exp(x)
        y = dot(a, w))");
    add("activation_before_convolution", R"(
        x = @param "x" : T[n, 8, 9, 9]
        w = @param "w" : T[16, 8, 3, 3]
        a = sigmoid(x)
        c = convolution{padding=[1, 1]}(a, w)
        y = relu(c))");
    add("attention", R"(
        q = @param "q" : T[2, n, 64]
        k = @param "k" : T[2, 64, 70]
        v = @param "v" : T[2, 70, 64]
        s = dot(q, k)
        p = softmax{axis=2}(s)
        y = dot(p, v))",
        {"half"});
}

void add_others() {
    add("between_other_kernels", R"(
        x = @param "x" : T[n, 40]
        before = sin(x) from "outside"
        e = exp(before)
        s = softmax{axis=1}(e)
        after = reduce_max{axes=[0]}(s) from "outside"
        @return(after, s))");
    add("siblings", R"(
        x = @param "x" : T[n, 12]
        e = exp(x)
        a = sin(e)
        b = cos(e)
        @return(a, b, e))");
    add("repeated_and_joined", R"(
        x = @param "x" : T[n, 1]
        z = @param "z" : T[n, 5]
        e = exp(x)
        wide = multibroadcast{out_lens=[n, 5]}(e)
        a = mul(wide, z)
        y = concat{axis=1}(a, e))");
    add("lookup", R"(
        table = @param "table" : T[7, 6]
        at = @param "at" : int32[n]
        e = tanh(table)
        y = gather(e, at))");
    add("sort", R"(
        x = @param "x" : T[n, 50]
        e = neg(x)
        y = topk_indices{axis=1, k=50}(e))",
        {"float"});
    add("beside_control_flow", R"(
        x = @param "x" : T[4, 8]
        k = @param "k" : int64[]
        known = read_sizes{defines=[rows]}(k) from "outside"
        e = exp(x)
        s = reduce_sum{axes=[0]}(e)
        y = multibroadcast{out_lens=[rows, 8]}(s) from "outside")",
        {"float"});
}

const bool registered = (add_products(), add_others(), true);

} // namespace
} // namespace ingot::test
