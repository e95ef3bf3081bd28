#pragma once

#include "src/runtime/program/executable_impl.hpp"

/// Sequences and optionals as inputs and outputs, and outputs of any rank. src/base/containers.hpp tells how a program
/// spells them.
namespace ingot::runtime {

/// A program's inputs or outputs as its callers see them: with one entry for each sequence and optional.
std::vector<tensor_info> group_containers(const std::vector<tensor_info>& tensors);
bool has_containers(const std::vector<tensor_info>& grouped);

/// The program's own inputs for the caller's. Any that the caller gives under the program's names stay as they are.
/// `reader` fetches the tensors of a sequence that are not on the host.
parameter_map flatten_containers(const std::vector<tensor_info>& tensors, const parameter_map& given,
                                 session_impl* reader);

/// Makes a session take and give sequences and optionals.
std::unique_ptr<session_impl> with_containers(std::unique_ptr<session_impl> inner,
                                              std::shared_ptr<const executable_impl> owner);

} // namespace ingot::runtime
