// With one hidden unit and linear activations, the expected states are plain arithmetic.

#include "test/ops/harness.hpp"

namespace ingot::test {
namespace {

/// The outputs of all steps, the last hidden state, and an LSTM's last cell.
std::vector<argument> run_network(const std::string& name, attributes options, const input_values& inputs) {
    program p;
    module& m = *p.get_main_module();
    std::vector<instruction_ref> given;
    for (const argument& input : inputs)
        given.push_back(input.empty() ? m.add_instruction(make_op("undefined")) : m.add_literal(literal{input}));
    options.insert(options.begin(), {"actv_func", to_value(std::vector{make_op("identity")})});
    std::vector<instruction_ref> results{m.add_instruction(make_op(name, options), given)};
    results.push_back(m.add_instruction(make_op("rnn_last_hs_output"), results[0]));
    if (name == "lstm")
        results.push_back(m.add_instruction(make_op("rnn_last_cell_output"), results[0]));
    m.add_return(results);
    return p.compile(make_target("ref")).eval({});
}

} // namespace

TEST_CASE("an rnn runs each sequence for its own length, in either direction") {
    const argument x = floats({3, 2, 1}, {1, 4, 2, 5, 3, 6});
    const input_values inputs{
        x, floats({2, 1, 1}, {1, 1}), floats({2, 1, 1}, {10, 10}), {}, ints({2}, {3, 2}, int32_type)};
    const std::vector<argument> both_ways = run_network("rnn", {{"direction", "bidirectional"}}, inputs);
    check_close(both_ways[0], {1, 4, 321, 54, 12, 45, 32, 5, 123, 0, 3, 0});
    check_close(both_ways[1], {123, 45, 321, 54});

    const input_values one_way{x, floats({1, 1, 1}, {1}), floats({1, 1, 1}, {10})};
    check_close(run_network("rnn", {{"direction", "reverse"}, {"clip", 400}}, one_way)[1], {321, 400});
    const value negating = to_value(std::vector{make_op("identity"), make_op("neg")});
    check_close(run_network("rnn", {{"direction", "bidirectional"}, {"actv_func", negating}}, inputs)[1],
                {123, 45, -281, 46});
    CHECK_THROWS_WITH(run_network("rnn", {{"hidden_size", 2}}, one_way), doctest::Contains("'hidden_size' is 2"));
    CHECK_THROWS_WITH(run_network("rnn", {}, inputs), doctest::Contains("are needed"));
    CHECK_THROWS_WITH(run(make_op("rnn_last_hs_output"), {noise({1, 1, 1, 1})}), doctest::Contains("result of an rnn"));
}

TEST_CASE("the gates of a gru and an lstm are in ONNX's order") {
    const argument x = floats({1, 1, 1}, {1});
    const input_values gru{
        x,  floats({1, 3, 1}, {0.25, 2, 3}), floats({1, 3, 1}, {0, 0, 5}), floats({1, 6}, {0, 0, 0, 0, 0, 7}),
        {}, floats({1, 1, 1}, {4})};
    check_close(run_network("gru", {}, gru)[1], {0.75 * (3 + 2 * 4 * 5 + 7) + 0.25 * 4});
    check_close(run_network("gru", {{"linear_before_reset", 1}}, gru)[1], {0.75 * (3 + 2 * (4 * 5 + 7)) + 0.25 * 4});

    const input_values lstm{x,  floats({1, 4, 1}, {2, 3, 5, 7}), floats({1, 4, 1}, {0, 0, 0, 0}), {}, {},
                            {}, floats({1, 1, 1}, {10}),         floats({1, 3}, {0, 1, 0})};
    const std::vector<argument> results = run_network("lstm", {}, lstm);
    check_close(results[2], {5 * 10 + 2 * 7});
    check_close(results[1], {(3 + 64) * 64});
    check_close(run_network("lstm", {{"input_forget", 1}}, lstm)[2], {-10 + 2 * 7});
}

TEST_CASE("sequences of unequal lengths are aligned") {
    const argument lengths = ints({2}, {3, 2}, int32_type);
    check_close(run(make_op("rnn_var_sl_shift_sequence"), {floats({3, 2, 1}, {1, 4, 2, 5, 3, 6}), lengths}),
                {1, 0, 2, 4, 3, 5});
    const input_values inputs{counting({3, 2, 2, 1}), lengths};
    const attributes both_ways{{"direction", "bidirectional"}};
    check_close(run(make_op("rnn_var_sl_shift_output", both_ways), inputs), {0, 1, 2, 7, 4, 5, 6, 11, 8, 0, 10, 0});
    check_close(run(make_op("rnn_var_sl_last_output", both_ways), inputs), {8, 5, 2, 3});
}

} // namespace ingot::test
