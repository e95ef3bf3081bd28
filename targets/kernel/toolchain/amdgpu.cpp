#include "targets/kernel/toolchain/amdgpu.hpp"

#include <ingot/error.hpp>

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/MemoryModelRelaxationAnnotations.h>
#include <llvm/IR/Module.h>

namespace ingot::kernel {
namespace {

bool calls(const llvm::Instruction& instruction, llvm::StringRef part_of_name) {
    const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    return call != nullptr && call->getCalledFunction()->getName().contains(part_of_name);
}

bool lies_in(const llvm::Value* address, unsigned space) {
    return address->getType()->isPtrOrPtrVectorTy() && address->getType()->getPointerAddressSpace() == space;
}

/// True if it may read what the kernel has stored in global memory, as a long sort does.
bool reads_own_results(const llvm::Instruction& instruction) {
    if (!llvm::isa<llvm::LoadInst>(instruction) && !calls(instruction, ".masked.load") &&
        !calls(instruction, ".masked.gather"))
        return false;
    const llvm::Value* address = instruction.getOperand(0);
    if (!lies_in(address, global_address_space))
        return false;
    const auto* parameter = llvm::dyn_cast<llvm::Argument>(llvm::getUnderlyingObject(address, 0));
    return parameter == nullptr || !parameter->onlyReadsMemory();
}

/// A fence for all memory waits for every load, and on RDNA also empties the L0 cache.
void fence_only_lds(llvm::Function& kernel) {
    llvm::MDNode* only_lds = llvm::MMRAMetadata::getTagMD(kernel.getContext(), "amdgpu-synchronize-as", "local");
    for (llvm::Instruction& instruction : llvm::instructions(kernel))
        if (llvm::isa<llvm::FenceInst>(instruction))
            instruction.setMetadata(llvm::LLVMContext::MD_mmra, only_lds);
}

} // namespace

void mark_amdgpu_kernel(llvm::Function& kernel, const machine& target, int threads) {
    kernel.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
    kernel.addFnAttr("amdgpu-flat-work-group-size", to_text(threads, ",", threads));
    kernel.addFnAttr("uniform-work-group-size", "true");
    // Without these a kernel asks the runtime for hidden arguments and registers that the language cannot reach.
    for (const char* unused :
         {"implicitarg-ptr", "dispatch-ptr", "dispatch-id", "queue-ptr", "hostcall-ptr", "heap-ptr",
          "multigrid-sync-arg", "default-queue", "completion-action", "lds-kernel-id", "flat-scratch-init",
          "workitem-id-y", "workitem-id-z", "workgroup-id-y", "workgroup-id-z"})
        kernel.addFnAttr(to_text("amdgpu-no-", unused));
    // Version 6, LLVM's default, needs ROCm 6.3.
    kernel.getParent()->addModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", 500);

    // Given accumulation registers, LLVM moves accumulators in and out of them on every turn of a loop. Only gfx908's
    // MFMA cannot do without.
    const auto multiplies = [](const llvm::Instruction& instruction) { return calls(instruction, ".mfma."); };
    if (target.processor != "gfx908" && llvm::any_of(llvm::instructions(kernel), multiplies))
        kernel.addFnAttr("amdgpu-agpr-alloc", "0");
    // With registers of 16 bits, LLVM transposes a pair of operands in three or four moves, and not in two
    // `v_perm_b32`.
    if (llvm::any_of(llvm::instructions(kernel), [](const llvm::Instruction& each) { return calls(each, ".wmma."); }))
        kernel.addFnAttr("target-features", target.features + ",-real-true16");
    if (llvm::none_of(llvm::instructions(kernel), reads_own_results))
        fence_only_lds(kernel);
}

void separate_loads_to_lds(llvm::Function& kernel) {
    const auto loads_to_lds = [](const llvm::Instruction& instruction) { return calls(instruction, ".load.lds"); };
    if (llvm::none_of(llvm::instructions(kernel), loads_to_lds))
        return;
    llvm::MDBuilder metadata(kernel.getContext());
    llvm::MDNode* copies = llvm::MDNode::get(
        kernel.getContext(), metadata.createAliasScope("copies", metadata.createAliasScopeDomain("lds")));
    for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
        const llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
        if (loads_to_lds(instruction))
            instruction.setMetadata(llvm::LLVMContext::MD_alias_scope, copies);
        else if (calls(instruction, ".ds.read.") || (address != nullptr && lies_in(address, shared_address_space)))
            instruction.setMetadata(llvm::LLVMContext::MD_noalias, copies);
    }
}

} // namespace ingot::kernel
