#include "src/runtime/program/recompiler.hpp"

#include "src/runtime/session/forwarding_session.hpp"

namespace ingot::runtime {
namespace {

class recompiling_session final : public forwarding_session {
public:
    recompiling_session(std::unique_ptr<session_impl> inner, std::shared_ptr<const recompiler> source,
                        const session_options& options)
        : forwarding_session(std::move(inner)), source_(std::move(source)), options_(options) {}

    std::vector<argument> run(const parameter_map& inputs) override {
        return source_->dispatch(
            inputs, [&] { return inner().run(inputs); },
            [&](const executable& other) { return session_of(other).run(inputs); });
    }
    std::vector<argument> run_on_device(const parameter_map& inputs, void* stream) override {
        return source_->dispatch(
            inputs, [&] { return inner().run_on_device(inputs, stream); },
            [&](const executable& other) { return session_of(other).run_on_device(inputs, stream); });
    }
    void run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) override {
        source_->dispatch(
            inputs, [&] { inner().run_async(inputs, outputs, stream); },
            [&](const executable& other) { session_of(other).run_async(inputs, outputs, stream); });
    }

    void synchronize() override {
        inner().synchronize();
        for (auto& [owner, other] : others_)
            other.synchronize();
    }
    void report_fault() override {
        inner().report_fault();
        for (auto& [owner, other] : others_)
            other.report_fault();
    }

private:
    session& session_of(const executable& other) {
        if (!others_.contains(&other.impl()))
            others_.emplace(&other.impl(), other.create_session(options_));
        return others_.at(&other.impl());
    }

    /// It keeps its executables alive.
    std::shared_ptr<const recompiler> source_;
    session_options options_;
    std::map<const executable_impl*, session> others_;
};

} // namespace

recompiler::shape_map recompiler::shapes_of(const parameter_map& inputs) {
    shape_map shapes;
    for (const auto& [name, input] : inputs)
        if (!input.is_none() && !input.is_sequence())
            shapes.emplace(name, input.get_shape());
    return shapes;
}

std::unique_ptr<session_impl> with_recompiler(std::unique_ptr<session_impl> inner,
                                              std::shared_ptr<const recompiler> source,
                                              const session_options& options) {
    return std::make_unique<recompiling_session>(std::move(inner), std::move(source), options);
}

} // namespace ingot::runtime
