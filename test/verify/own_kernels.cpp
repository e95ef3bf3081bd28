// Ops that bring their kernels, alone and among what the compiler would like to fuse with them or write in place.

#include "test/own_ops.hpp"

#include <ingot/text.hpp>
#include <ingot/verify_program.hpp>

namespace ingot::test {
namespace {

const std::map<std::string, std::string> programs{
    {"vectors/float", R"(x = @param "x" : float[n, m]  y = @param "y" : float[n, m]  z = scale_and_add(x, y))"},
    {"vectors/half", R"(x = @param "x" : half[3, 1001]  z = scale_and_add{a=0.5, lanes=8}(x, x))"},
    {"vectors/double", R"(x = @param "x" : double[2050]  z = scale_and_add{lanes=1}(x, x))"},
    {"tuple", R"(x = @param "x" : float[n, m]  t = row_totals(x)
                 sums = get_tuple_elem{index=0}(t)  counts = get_tuple_elem{index=1}(t)  @return(counts, sums))"},
    {"long_rows", R"(x = @param "x" : bf16[2, 70001]  t = row_totals(x)  sums = get_tuple_elem{index=0}(t))"},
    {"unused_result", R"(x = @param "x" : float[5, 300]  t = row_totals(x)  counts = get_tuple_elem{index=1}(t))"},
    {"shared_memory", R"(x = @param "x" : half[n, 700]  y = mirror(x))"},
    {"behind_a_convolution", R"(x = @param "x" : half[2, 8, 9, 9]  w = @param "w" : half[16, 8, 3, 3]
                                c = convolution(x, w)  r = relu(c)  y = mirror(r)  z = add(y, r))"},
    {"behind_views", R"(x = @param "x" : float[6, n]  t = transpose{permutation=[1, 0]}(x)  y = mirror(t)
                        u = transpose{permutation=[1, 0]}(y)  z = mul(u, x))"},
    {"beside_its_input", R"(x = @param "x" : float[7, 40]  e = tanh(x)  y = mirror(e)  s = add(e, y)
                            z = reduce_sum{axes=[1]}(s))"},
    {"around_concats", R"(x = @param "x" : float[4, 24]  w = @param "w" : float[24, 24]  a = dot(x, w)  b = mirror(a)
                          c = concat{axis=1}(a, b)  d = mirror(c)  e = dot(b, w)  f = concat{axis=1}(d, e)
                          @return(c, f))"},
    {"on_a_literal", R"(x = @param "x" : float[]  one = @literal float[] {1}  y = scale_and_add(x, one))"},
    {"host_function",
     R"(x = @param "x" : float[n, 5]  a = abs(x)  s = running_sum(a)  t = running_sum(s)  y = neg(t))"},
    {"sized_by_data",
     R"(x = @param "x" : float[9]  k = @param "k" : uint8[]  a = abs(k)  known = read_sizes{defines=[m]}(a)
                         f = slice{axes=[0], starts=[0], ends=[m]}(x)  s = running_sum(f)  g = neg(f)
                         y = scale_and_add(s, g))"},
};

const bool registered = [] {
    for (const auto& [name, text] : programs) {
        const auto create = [&text] {
            register_own_ops();
            return parse_text(text);
        };
        register_verify_case({.name = "own_kernels/" + name, .create_program = create, .section = "own_kernels"});
    }
    return true;
}();

} // namespace
} // namespace ingot::test
