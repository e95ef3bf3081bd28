#pragma once

#include "src/provider/settings.hpp"

namespace ingot::provider {

/// Runs an executable for one of ONNX Runtime's fused nodes, on any number of threads. A call ends when its work has.
class compiled_part : public OrtNodeComputeInfo {
public:
    /// `inputs` and `outputs` are the graph's values for those of the executable, in its order.
    compiled_part(executable exe, Ort::ConstNode fused, const std::vector<Ort::ConstValueInfo>& inputs,
                  const std::vector<Ort::ConstValueInfo>& outputs, const settings& given);

private:
    void compute(Ort::KernelContext context);
    /// ONNX Runtime may pass a GPU's part a tensor of the host, which the session then copies.
    device_id place_of(const OrtValue* tensor) const;
    void run(session& s, Ort::KernelContext context) const;
    /// ONNX Runtime's memory for that output, if it has any.
    std::optional<argument> output(Ort::KernelContext context, std::size_t number, const shape& s) const;

    executable exe_;
    const settings* settings_;
    /// Positions among the fused node's. It has no output that nothing reads.
    std::vector<std::size_t> inputs_;
    std::vector<std::optional<std::size_t>> outputs_;
    std::mutex mutex_;
    std::vector<session> idle_;
};

} // namespace ingot::provider
