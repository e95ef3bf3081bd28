#pragma once

#include "src/runtime/program/executable_impl.hpp"

#include <ingot/error.hpp>

#include <variant>

namespace ingot::runtime {

/// Serves the calls whose sizes are not what an executable's importer took for granted. Any thread may use it.
class recompiler {
public:
    using shape_map = std::map<std::string, shape>;
    /// An executable, or else why there is none.
    using outcome = std::variant<executable, std::string>;

    virtual ~recompiler() = default;

    /// False if the executable itself is for these sizes.
    virtual bool is_needed(const parameter_map& inputs) const = 0;
    virtual bool is_needed(const shape_map& inputs) const = 0;
    /// This may compile.
    virtual outcome executable_for(const shape_map& inputs) const = 0;

    /// Calls `other` with the executable for these inputs, or else `own`. That refuses most calls for which there is
    /// none, and says best what is wrong with them.
    template <class Inputs, class Own, class Other>
    auto dispatch(const Inputs& inputs, const Own& own, const Other& other) const {
        if (!is_needed(inputs))
            return own();
        const outcome found = executable_for(shapes_of(inputs));
        if (const auto* exe = std::get_if<executable>(&found))
            return other(*exe);
        try {
            return own();
        } catch (const error& cause) {
            fail(cause.what(), "; importing the model again for these sizes failed: ", std::get<std::string>(found));
        }
    }

private:
    static shape_map shapes_of(const shape_map& inputs) { return inputs; }
    static shape_map shapes_of(const parameter_map& inputs);
};

/// Makes a session hand such calls to sessions of the executables that `source` gives.
std::unique_ptr<session_impl> with_recompiler(std::unique_ptr<session_impl> inner,
                                              std::shared_ptr<const recompiler> source, const session_options& options);

} // namespace ingot::runtime
