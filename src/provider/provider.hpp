#pragma once

#include "src/provider/compiled_part.hpp"

#include <set>

namespace ingot::provider {

/// Ingot's side of one session of ONNX Runtime.
class execution_provider : public OrtEp {
public:
    execution_provider(settings given, const OrtLogger* logger);

private:
    void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
    std::unique_ptr<compiled_part> compile(Ort::ConstGraph graph, Ort::ConstNode fused, Ort::Node& context) const;
    void start_run();

    settings settings_;
    Ort::Logger logger_;
    /// By graph. ONNX Runtime asks again after it has inlined functions, so only its last question counts.
    std::map<std::string, std::vector<std::string>> declined_;
    /// Those of `keep_fp32` that match a node, though perhaps none in a given part.
    std::set<std::string> matched_globs_;
    std::once_flag reported_;
};

} // namespace ingot::provider
