#include "src/provider/provider.hpp"

#include "src/onnx/context.hpp"
#include "src/onnx/import.hpp"
#include "src/provider/context_nodes.hpp"
#include "src/provider/partition.hpp"

#include <algorithm>

#include <fnmatch.h>

namespace ingot::provider {
namespace {

execution_provider& self_of(OrtEp* ep) { return *static_cast<execution_provider*>(ep); }

void fuse(OrtEpGraphSupportInfo* support, const std::vector<Ort::ConstNode>& nodes, bool drops_constants) {
    const std::vector<const OrtNode*> handles(nodes.begin(), nodes.end());
    const OrtNodeFusionOptions options{ORT_API_VERSION, drops_constants};
    Ort::ThrowOnError(
        Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, handles.data(), handles.size(), &options));
}

bool has_node_named(Ort::ConstGraph graph, const std::string& glob) {
    const auto has_it = [&](const Ort::AttrNameSubgraph& body) { return has_node_named(body.sub_graph, glob); };
    return std::ranges::any_of(graph.GetNodes(), [&](Ort::ConstNode node) {
        return fnmatch(glob.c_str(), name_of(node).c_str(), 0) == 0 || std::ranges::any_of(node.GetSubgraphs(), has_it);
    });
}

std::string path_of(Ort::ConstGraph graph) {
    const Ort::ConstNode owner = graph.GetParentNode();
    return owner == nullptr ? "" : name_of(owner) + '/' + graph.GetName();
}

} // namespace

execution_provider::execution_provider(settings given, const OrtLogger* logger)
    : OrtEp{}, settings_(std::move(given)), logger_(logger) {
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) noexcept { return provider_name; };
    GetCapability = [](OrtEp* ep, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
        return as_status([&] { self_of(ep).claim(Ort::ConstGraph{graph}, support); });
    };
    Compile = [](OrtEp* ep, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                 OrtNodeComputeInfo** results, OrtNode** context_nodes) noexcept {
        return as_status([&] {
            std::vector<std::unique_ptr<compiled_part>> parts;
            std::vector<Ort::Node> contexts(count);
            for (std::size_t i = 0; i < count; ++i)
                parts.push_back(self_of(ep).compile(Ort::ConstGraph{graphs[i]}, Ort::ConstNode{fused[i]}, contexts[i]));
            for (std::size_t i = 0; i < count; ++i) {
                results[i] = parts[i].release();
                if (contexts[i] != nullptr)
                    context_nodes[i] = contexts[i].release();
            }
        });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** parts, std::size_t count) noexcept {
        for (OrtNodeComputeInfo* part : std::span{parts, count})
            delete static_cast<compiled_part*>(part);
    };
    OnRunStart = [](OrtEp* ep, const OrtRunOptions*) noexcept { return as_status([&] { self_of(ep).start_run(); }); };
}

void execution_provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) {
    if (graph.GetParentNode() == nullptr)
        for (const std::string& glob : settings_.compile.keep_fp32)
            if (has_node_named(graph, glob))
                matched_globs_.insert(glob);
    partition found = find_parts(graph, settings_.import);
    for (const graph_part& part : found.parts)
        fuse(support, part.nodes, true);
    for (const Ort::ConstNode node : graph.GetNodes())
        if (is_own_context(node))
            fuse(support, {node}, false);
    declined_[path_of(graph)] = std::move(found.reasons);
}

std::unique_ptr<compiled_part> execution_provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused,
                                                           Ort::Node& context) const {
    graph_part part{graph.GetNodes(), fused.GetInputs(), fused.GetOutputs()};
    if (const Ort::ConstNode node = part.nodes.at(0); is_own_context(node)) {
        return onnx::in_context(to_text("node '", name_of(node), "' (EPContext)"), [&] {
            return std::make_unique<compiled_part>(load_context(graph, node, settings_), fused, values_read_by(node),
                                                   results_of(node), settings_);
        });
    }
    std::erase_if(part.inputs, [](Ort::ConstValueInfo input) { return input.IsConstantInitializer(); });
    // A glob that matches no node of the whole model stays, for the compile to refuse.
    compile_options options = settings_.compile;
    std::erase_if(options.keep_fp32, [&](const std::string& glob) {
        return matched_globs_.contains(glob) && !has_node_named(graph, glob);
    });
    const executable exe = onnx::import_graph(as_model(graph, part, constants::copied), settings_.import)
                               .compile(settings_.compiled_for, options);
    if (settings_.context.is_written)
        context = save_context(graph, fused, exe, settings_);
    return std::make_unique<compiled_part>(exe, fused, part.inputs, part.outputs, settings_);
}

void execution_provider::start_run() {
    std::call_once(reported_, [&] {
        std::vector<std::string> reasons;
        for (const auto& [graph, each] : declined_)
            reasons.insert(reasons.end(), each.begin(), each.end());
        for (const std::string& reason : reasons)
            ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_INFO, ("Ingot declines " + reason).c_str());
        if (!reasons.empty())
            ORT_CXX_LOG(
                logger_, ORT_LOGGING_LEVEL_WARNING,
                to_text("Ingot leaves ", reasons.size(), " of the nodes to ONNX Runtime; the first is ", reasons[0])
                    .c_str());
    });
    // ONNX Runtime's own copies of the inputs know nothing of the user's stream.
    if (settings_.stream != nullptr)
        settings_.device->device->wait(settings_.stream);
}

} // namespace ingot::provider
