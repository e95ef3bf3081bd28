#pragma once

#include <ingot/make_op.hpp>

#include <algorithm>
#include <array>

/// Ops as structs, with MIGraphX's members and defaults. Each converts to an `operation` through `make_op`, and
/// `any_cast` fills one from an `operation`. Their sizes are numbers; symbolic ones need `make_op` and `to_value`.
///
/// The inline namespace keeps them apart from the structs of these names inside the library, and for that reason
/// <ingot/ingot.hpp> leaves this header out.
namespace ingot::op::inline spellings {

/// `same_lower` and `same_upper` pad so that there is a window for each stride, with an odd element before or after.
enum padding_mode_t : std::uint8_t { default_, same_lower, same_upper }; // NOLINT(readability-identifier-naming)
enum class pooling_mode : std::uint8_t { average, max, lpnorm };
enum class rnn_direction : std::uint8_t { forward, reverse, bidirectional };

inline std::vector<std::string> enumerator_names(padding_mode_t) { return {"default", "same_lower", "same_upper"}; }
inline std::vector<std::string> enumerator_names(pooling_mode) { return {"average", "max", "lpnorm"}; }
inline std::vector<std::string> enumerator_names(rnn_direction) { return {"forward", "reverse", "bidirectional"}; }

/// An op's name as a template's argument.
template <std::size_t Size>
struct op_name {
    std::array<char, Size> text;

    constexpr op_name(const char (&name)[Size]) : text(std::to_array(name)) {}
    constexpr operator std::string_view() const { return text.data(); }
};

template <op_name Name>
struct without_attributes {
    static constexpr std::string_view spells = Name;
};

using abs = without_attributes<"abs">;
using add = without_attributes<"add">;
using clip = without_attributes<"clip">;
using contiguous = without_attributes<"contiguous">;
using div = without_attributes<"div">;
using dot = without_attributes<"dot">;
using exp = without_attributes<"exp">;
using identity = without_attributes<"identity">;
using log = without_attributes<"log">;
using max = without_attributes<"max">;
using min = without_attributes<"min">;
using mul = without_attributes<"mul">;
using neg = without_attributes<"neg">;
using pow = without_attributes<"pow">;
using quant_dot = without_attributes<"quant_dot">;
using relu = without_attributes<"relu">;
using sigmoid = without_attributes<"sigmoid">;
using sqrt = without_attributes<"sqrt">;
using sub = without_attributes<"sub">;
using tanh = without_attributes<"tanh">;
using where = without_attributes<"where">;

template <op_name Name, std::int64_t Axis>
struct along_axis {
    static constexpr std::string_view spells = Name;
    std::int64_t axis = Axis;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }
};

using concat = along_axis<"concat", 0>;
using flatten = along_axis<"flatten", 1>;
using gather = along_axis<"gather", 0>;
using logsoftmax = along_axis<"logsoftmax", 1>;
using softmax = along_axis<"softmax", 1>;

template <op_name Name>
struct along_axes {
    static constexpr std::string_view spells = Name;
    std::vector<std::int64_t> axes;

    static auto reflect(auto& self) { return fields(field("axes", self.axes)); }
};

using reduce_all = along_axes<"reduce_all">;
using reduce_any = along_axes<"reduce_any">;
using reduce_max = along_axes<"reduce_max">;
using reduce_mean = along_axes<"reduce_mean">;
using reduce_min = along_axes<"reduce_min">;
using reduce_prod = along_axes<"reduce_prod">;
using reduce_sum = along_axes<"reduce_sum">;
using reverse = along_axes<"reverse">;
using squeeze = along_axes<"squeeze">;

template <op_name Name>
struct with_steps {
    static constexpr std::string_view spells = Name;
    std::vector<std::int64_t> axes;
    std::vector<std::int64_t> steps;

    static auto reflect(auto& self) { return fields(field("axes", self.axes), field("steps", self.steps)); }
};

using step = with_steps<"step">;
using unsqueeze = with_steps<"unsqueeze">;

template <op_name Name>
struct position_of_extreme {
    static constexpr std::string_view spells = Name;
    std::int64_t axis = 0;
    bool select_last_index = false;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("select_last_index", self.select_last_index));
    }
};

using argmax = position_of_extreme<"argmax">;
using argmin = position_of_extreme<"argmin">;

template <op_name Name>
struct sliding_product {
    static constexpr std::string_view spells = Name;
    std::vector<std::size_t> padding = {0, 0};
    std::vector<std::size_t> stride = {1, 1};
    std::vector<std::size_t> dilation = {1, 1};
    int group = 1;
    padding_mode_t padding_mode = default_;

    static auto reflect(auto& self) {
        return fields(field("padding", self.padding), field("stride", self.stride), field("dilation", self.dilation),
                      field("group", self.group), field("padding_mode", self.padding_mode));
    }
    std::size_t kdims() const { return stride.size(); }
    void fill_defaults(const value& given) {
        const std::size_t rank = std::max(given["stride"].size(), given["dilation"].size());
        for (auto* list : {&stride, &dilation})
            list->resize(rank == 0 ? 2 : rank, 1);
        if (given["padding"].empty())
            padding.resize(kdims());
    }
};

using convolution = sliding_product<"convolution">;
using convolution_backwards = sliding_product<"convolution_backwards">;
using quant_convolution = sliding_product<"quant_convolution">;

struct pooling {
    static constexpr std::string_view spells = "pooling";
    pooling_mode mode = pooling_mode::average;
    std::vector<std::size_t> padding = {0, 0};
    std::vector<std::size_t> stride = {1, 1};
    std::vector<std::size_t> lengths = {1, 1};
    std::vector<std::size_t> dilations = {1, 1};
    bool ceil_mode = false;
    int lp_order = 2;
    padding_mode_t padding_mode = default_;
    bool dyn_global = false;
    bool count_include_pad = false;

    static auto reflect(auto& self) {
        return fields(field("mode", self.mode), field("padding", self.padding), field("stride", self.stride),
                      field("lengths", self.lengths), field("dilations", self.dilations),
                      field("ceil_mode", self.ceil_mode), field("lp_order", self.lp_order),
                      field("padding_mode", self.padding_mode), field("dyn_global", self.dyn_global),
                      field("count_include_pad", self.count_include_pad));
    }
    std::size_t kdims() const { return lengths.size(); }
    void fill_defaults(const value& given) {
        for (auto* list : {&stride, &dilations})
            list->resize(kdims(), 1);
        if (given["padding"].empty())
            padding.resize(kdims());
        // MIGraphX's passes count on an entry for each end, and write to them unchecked.
        if (padding.size() == kdims())
            for (std::size_t axis = 0; axis < kdims(); ++axis)
                padding.push_back(padding[axis]);
    }
};

struct pad {
    enum pad_op_mode_t : std::uint8_t { constant_pad, reflect_pad, edge_pad };
    friend std::vector<std::string> enumerator_names(pad_op_mode_t) { return {"constant", "reflect", "edge"}; }

    static constexpr std::string_view spells = "pad";
    std::vector<std::int64_t> pads;
    float value = 0;
    pad_op_mode_t mode = constant_pad;

    static auto reflect(auto& self) {
        return fields(field("pads", self.pads), field("value", self.value), field("mode", self.mode));
    }
    std::size_t pad_ndims() const { return pads.size() / 2; }
    bool symmetric() const {
        return std::ranges::equal(std::span{pads}.first(pad_ndims()), std::span{pads}.last(pad_ndims()));
    }
};

struct broadcast {
    static constexpr std::string_view spells = "broadcast";
    std::int64_t axis = 0;
    std::vector<std::size_t> broadcast_lens;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("out_lens", self.broadcast_lens)); }
};

struct multibroadcast {
    static constexpr std::string_view spells = "multibroadcast";
    std::vector<std::size_t> output_lens;

    static auto reflect(auto& self) { return fields(field("out_lens", self.output_lens)); }
};

struct convert {
    static constexpr std::string_view spells = "convert";
    element_type target_type = half_type;

    static auto reflect(auto& self) { return fields(field("target_type", self.target_type)); }
};

struct reshape {
    static constexpr std::string_view spells = "reshape";
    std::vector<std::int64_t> dims;

    static auto reflect(auto& self) { return fields(field("dims", self.dims)); }
};

struct slice {
    static constexpr std::string_view spells = "slice";
    std::vector<std::int64_t> axes;
    std::vector<std::int64_t> starts;
    std::vector<std::int64_t> ends;

    static auto reflect(auto& self) {
        return fields(field("axes", self.axes), field("starts", self.starts), field("ends", self.ends));
    }
};

struct transpose {
    static constexpr std::string_view spells = "transpose";
    std::vector<std::int64_t> dims;

    static auto reflect(auto& self) { return fields(field("permutation", self.dims)); }
};

struct topk {
    static constexpr std::string_view spells = "topk";
    std::int64_t k = 1;
    std::int64_t axis = 0;
    bool largest = true;

    static auto reflect(auto& self) {
        return fields(field("k", self.k), field("axis", self.axis), field("largest", self.largest));
    }
};

} // namespace ingot::op::inline spellings
