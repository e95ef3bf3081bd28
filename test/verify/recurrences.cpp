// Recurrent layers, which a GPU runs as one persistent kernel where the weights fit a multiprocessor.

#include <ingot/text.hpp>
#include <ingot/verify_program.hpp>

namespace ingot::test {
namespace {

/// The weights are scaled so that the steps do not amplify each other's rounding.
void add(const std::string& name, const std::string& layer, int gates, int hidden, const std::string& steps_and_batch,
         const std::string& type = "float") {
    const int directions = layer.find("bidirectional") == std::string::npos ? 1 : 2;
    const std::string rows = to_text(directions, ", ", gates * hidden, ", ");
    const std::string text = to_text(                                                         //
        R"(x = @param "x" : )", type, "[", steps_and_batch, ", 5]\n",                         //
        R"(w = @param "w" : )", type, "[", rows, "5]\n",                                      //
        R"(given = @param "r" : )", type, "[", rows, hidden, "]\n",                           //
        R"(bias = @param "bias" : )", type, "[", directions, ", ", 2 * gates * hidden, "]\n", //
        "scale = @literal ", type, "[] {", 1.0 / hidden, "}\n",                               //
        "scales = multibroadcast{out_lens=[", rows, hidden, "]}(scale)\n",                    //
        "r = mul(given, scales)\n",                                                           //
        "all = ", layer, "hidden_size=", hidden, "}(x, w, r, bias)\n",                        //
        "last = rnn_last_hs_output(all)\n@return(all, last)");
    register_verify_case({"recurrence/" + name, [text] { return parse_text(text); }, "control_flow"});
}

void add_all() {
    add("lstm", "lstm{", 4, 32, "steps, 2");
    add("lstm_of_any_batch", "lstm{clip=0.5, input_forget=1, ", 4, 20, "3, b");
    add("lstm_beyond_the_registers", "lstm{", 4, 128, "3, 1");
    add("lstm_beyond_the_chip", "lstm{", 4, 192, "2, 1");
    add("gru_with_two_products", R"(gru{direction="reverse", )", 3, 33, "4, 3");
    add("gru_with_one_product", "gru{linear_before_reset=1, ", 3, 128, "3, 2");
    add("lstm_in_half", R"(lstm{direction="reverse", )", 4, 187, "3, b", "half");
    add("gru_in_bf16", "gru{", 3, 213, "2, 3", "bf16");
    add("gru_both_ways_in_half", R"(gru{direction="bidirectional", )", 3, 213, "3, 2", "half");
    add("rnn_of_one_unit", "rnn{", 1, 1, "5, 3");
}

const bool registered = (add_all(), true);

} // namespace
} // namespace ingot::test
