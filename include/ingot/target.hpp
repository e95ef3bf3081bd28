#pragma once

#include <ingot/argument.hpp>
#include <ingot/element_type.hpp>
#include <ingot/pass.hpp>

#include <optional>

namespace ingot {

/// What a program is compiled for.
class target {
public:
    /// `ref`, `cpu`, `cuda`, `hip` or `sim`.
    const std::string& family() const { return family_; }
    /// `sm_90a`, `gfx942`, ...; empty for `ref` and `cpu`.
    const std::string& chip() const { return chip_; }
    /// In the form that `make_target` takes: `cpu`, `cuda:sm_90a`.
    std::string name() const { return chip_.empty() ? family_ : family_ + ":" + chip_; }

    /// The GPU on which kernels are tuned, and which is the executable's own: 1 for `cuda:1`.
    int device_index() const { return device_; }
    /// The same chip, as the GPU of that index.
    [[nodiscard]] target on_device(int index) const {
        target moved = *this;
        moved.device_ = index;
        return moved;
    }

private:
    friend target make_target(std::string_view name);
    target(std::string family, std::string chip) : family_(std::move(family)), chip_(std::move(chip)) {}

    std::string family_;
    std::string chip_;
    int device_ = 0;
};

/// Takes `ref`, `cpu`, `cuda`, `hip`, `gpu`, or a family and a chip such as `hip:gfx942`, which need not be present.
/// `cuda:1`, `hip:1` and `gpu:1` are the GPU of that index. Asking for one that is absent or unknown is an error.
/// An empty name is GPU 0 if Ingot compiles for it, else `cpu`.
target make_target(std::string_view name = {});

/// Every name of a target that this build can compile for.
std::vector<std::string> target_names();

/// How the matrix products and convolutions of a floating-point model are quantised.
enum class quantization : std::uint8_t {
    none,
    /// Weights and activations in 8 bits. Both need `compile_options::calibration`.
    int8,
    fp8,
    /// The weights of matrix products in 4 bits, with a scale and a zero point for each group.
    int4_weights,
};

struct compile_options {
    /// `half_type` or `bf16_type` runs a float32 model in that type where that is safe. Its interface stays.
    element_type precision = float_type;
    /// The user's own passes, which run before decomposition.
    std::vector<pass> extra_passes;
    /// Fills outputs and scratch with NaN before each call, and checks guard bytes around each buffer after it.
    bool guard_memory = false;
    /// If set, it receives each kernel in each of its forms: `mlir`, `llvm`, `asm` and `binary`. Calls never overlap.
    std::function<void(const std::string& kernel, std::string_view form, std::string_view contents)> emit;
    /// If set, it is told how many kernels are built, and of how many. Calls never overlap.
    std::function<void(std::size_t done, std::size_t total)> progress;
    quantization quantize = quantization::none;
    /// Typical inputs, on the host, from which the activations' scales are measured.
    std::vector<parameter_map> calibration;
    /// How many weights along a product's inner dimension share a scale, for `quantization::int4_weights`.
    std::int64_t weight_group_size = 32;
    /// Globs of the names of nodes that `precision` and `quantize` leave as they are.
    std::vector<std::string> keep_fp32;
    /// Lets float32 matrix products round their operands to TF32, on chips that have it.
    bool tf32 = false;
    /// Times a kernel's candidate tilings on the device, and keeps the winners on disk.
    bool exhaustive_tune = false;
    /// From a glob of outputs to a glob of inputs: each such output may reuse the buffer of its input.
    std::map<std::string, std::string> tie;
    /// Takes kernels from the cache on disk, and adds new ones to it.
    bool use_cache = true;
    /// If set, exactly these passes run, and then code generation. `get_passes` gives the list to start from.
    std::optional<std::vector<pass>> passes;
    /// Products of 4-bit integer weights, the model's own or those of `quantize`, take their activations in int8.
    bool int8_activations = false;
    /// Long prompts' attention multiplies e4m3, on chips where that is faster. Its scales are found at the call.
    bool fp8_attention = false;
};

} // namespace ingot
