// `rnn`, `gru` and `lstm`, and the ops that give their last states.

#include "src/ops/expansion.hpp"
#include "src/ops/recurrent/recurrence.hpp"

namespace ingot::op {
namespace {

/// Stands for an optional input that is left out: a list with no elements.
struct undefined {
    static constexpr std::string_view name = "undefined";

    static void check(const input_shapes& inputs) { inputs.expect_count(0); }
    static instruction_ref decompose(builder& b, const input_refs& /*inputs*/) {
        return b.broadcast(b.scalar(float_type, 0), {0});
    }
};

/// A network's outputs of all steps, with its last states as further inputs, where `last_state` finds them.
struct rnn_outputs {
    static constexpr std::string_view name = "rnn_outputs";

    static shape compute_shape(const input_shapes& inputs) { return input_of(inputs, 0); }
    static argument evaluate(const shape& /*output*/, const input_values& inputs) { return inputs[0]; }
    static instruction_ref decompose(builder& /*b*/, const input_refs& inputs) { return inputs[0]; }
};

template <cell_kind Cell>
struct network {
    static constexpr std::string_view name = Cell == cell_kind::rnn ? "rnn" : Cell == cell_kind::gru ? "gru" : "lstm";
    std::int64_t hidden_size = 1;
    std::vector<operation> actv_funcs;
    std::string direction = "forward";
    /// 0 is no limit.
    double clip = 0;
    bool linear_before_reset = false;
    bool input_forget = false;

    static auto reflect(auto& self) {
        const auto shared = fields(field("hidden_size", self.hidden_size), field("actv_func", self.actv_funcs),
                                   field("direction", self.direction), field("clip", self.clip));
        if constexpr (Cell == cell_kind::gru)
            return std::tuple_cat(shared, fields(field("linear_before_reset", self.linear_before_reset)));
        else if constexpr (Cell == cell_kind::lstm)
            return std::tuple_cat(shared, fields(field("input_forget", self.input_forget)));
        else
            return shared;
    }

    void check(const input_shapes& inputs) const {
        inputs.expect_count(3, recurrence{Cell}.most_inputs());
        expect_choice("direction", direction, {"forward", "reverse", "bidirectional"});
        if (clip < 0)
            fail("'clip' must not be negative");
    }

    /// A list that ends within the first direction serves both. The last entry fills a short list, but in a GRU the
    /// first.
    std::vector<activation> activations(const recurrence& settings) const {
        const std::vector<std::string> usual = settings.usual_activations();
        std::vector<activation> functions;
        for (std::size_t i = 0; i < usual.size() * settings.directions(); ++i) {
            const std::size_t place = actv_funcs.size() <= usual.size() ? i % usual.size() : i;
            const operation op = actv_funcs.empty()          ? make_op(usual[place])
                                 : place < actv_funcs.size() ? actv_funcs[place]
                                 : Cell == cell_kind::gru    ? actv_funcs.front()
                                                             : actv_funcs.back();
            functions.emplace_back([op](const term& x) { return x.then(op); });
        }
        return functions;
    }

    instruction_ref build(builder& b, input_refs inputs) const {
        recurrence settings{.cell = Cell,
                            .direction = direction,
                            .clip = clip > 0 ? std::optional{clip} : std::nullopt,
                            .hidden_size = hidden_size,
                            .linear_before_reset = linear_before_reset,
                            .input_forget = input_forget};
        settings.activations = activations(settings);
        settings.shares_activations = actv_funcs.size() <= settings.usual_activations().size();
        for (std::size_t i = 3; i < inputs.size(); ++i)
            if (inputs[i]->dims() == std::vector<expr>{0})
                inputs[i] = nullptr;
        return b.add(rnn_outputs{}, settings.build(b, fresh_sizes(b), inputs));
    }
};

/// A second input, with the sequences' lengths, is ignored: the network has those.
template <std::size_t State>
struct last_state {
    static constexpr std::string_view name = State == 0 ? "rnn_last_hs_output" : "rnn_last_cell_output";

    static shape compute_shape(const input_shapes& inputs) {
        inputs.expect_count(1, 2);
        expect_rank(inputs, 0, 4);
        return inputs[0].with_dims(sublist(inputs[0].dims(), 1));
    }

    static instruction_ref expand(builder& /*b*/, const input_refs& inputs, const module_refs& /*modules*/) {
        compute_shape(shapes_of(inputs));
        if (!inputs[0]->is<rnn_outputs>() || inputs[0]->inputs().size() <= State + 1)
            fail("its input must be the result of ", State == 0 ? "an rnn, a gru or an lstm" : "an lstm");
        return inputs[0]->input(State + 1);
    }
};

const op_registration registered{composite<undefined>{},
                                 rnn_outputs{},
                                 expanding<network<cell_kind::rnn>>{},
                                 expanding<network<cell_kind::gru>>{},
                                 expanding<network<cell_kind::lstm>>{},
                                 last_state<0>{},
                                 last_state<1>{}};

} // namespace
} // namespace ingot::op
