#include "targets/kernel/toolchain/waits.hpp"

#include <llvm/ADT/SetVector.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace ingot::kernel {
namespace {

constexpr const char* overlaps_attribute = "ingot-overlaps";
constexpr const char* constant_attribute = "ingot-constant";
constexpr const char* wait_intrinsic = "llvm.nvvm.griddepcontrol.wait";

bool calls(const llvm::Instruction& instruction, llvm::StringRef intrinsic) {
    const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    return call != nullptr && call->getCalledOperand()->getName().starts_with(intrinsic);
}

llvm::Instruction* insert_call(const char* intrinsic, llvm::Instruction* before) {
    llvm::IRBuilder<> b(before);
    return b.CreateCall(before->getModule()->getOrInsertFunction(intrinsic, b.getVoidTy()));
}

/// Every instruction that may touch memory at an address which comes from a parameter that is not constant.
std::vector<llvm::Instruction*> dependent_accesses(llvm::Function& kernel) {
    llvm::SetVector<llvm::Value*> addresses;
    for (llvm::Argument& parameter : kernel.args())
        if (parameter.getType()->isPointerTy() && !is_marked_constant(parameter))
            addresses.insert(&parameter);
    std::vector<llvm::Instruction*> accesses;
    for (std::size_t i = 0; i < addresses.size(); ++i) {
        for (llvm::User* user : addresses[i]->users()) {
            auto* instruction = llvm::cast<llvm::Instruction>(user);
            if (!instruction->mayReadOrWriteMemory())
                addresses.insert(instruction);
            else if (!calls(*instruction, "llvm.nvvm.prefetch.tensormap"))
                accesses.push_back(instruction);
        }
    }
    return accesses;
}

/// A block that ends has signalled too. The chip takes about a nanosecond for each explicit signal, one after another,
/// which would hold up a grid of many short blocks. So only the last blocks give one: as many as can run at once.
void signal_at_start(llvm::Function& kernel) {
    constexpr std::uint32_t last_blocks = 4096;
    const llvm::BasicBlock::iterator start = kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
    llvm::IRBuilder<> b(&*start);
    const auto read = [&](const char* name) {
        return b.CreateCall(kernel.getParent()->getOrInsertFunction(name, b.getInt32Ty()));
    };
    llvm::Value* blocks = read("llvm.nvvm.read.ptx.sreg.nctaid.x");
    llvm::Value* to_come = b.CreateSub(blocks, read("llvm.nvvm.read.ptx.sreg.ctaid.x"));
    insert_call("llvm.nvvm.griddepcontrol.launch.dependents",
                llvm::SplitBlockAndInsertIfThen(b.CreateICmpULE(to_come, b.getInt32(last_blocks)), start, false));
}

} // namespace

void mark_as_overlapping(llvm::Function& kernel, const std::vector<bool>& is_constant) {
    kernel.addFnAttr(overlaps_attribute);
    for (llvm::Argument& parameter : kernel.args())
        if (is_constant.at(parameter.getArgNo()))
            parameter.addAttr(llvm::Attribute::get(kernel.getContext(), constant_attribute));
}

bool is_marked_constant(const llvm::Argument& parameter) {
    return parameter.getAttributes().hasAttribute(constant_attribute);
}

void place_waits(llvm::Function& kernel) {
    if (!kernel.hasFnAttribute(overlaps_attribute))
        return;
    // With these, a load would be `ld.global.nc`, which both LLVM and NVIDIA's compiler may move ahead of a wait.
    for (llvm::Argument& parameter : kernel.args()) {
        if (!is_marked_constant(parameter)) {
            parameter.removeAttr(llvm::Attribute::NoAlias);
            parameter.removeAttr(llvm::Attribute::ReadOnly);
        }
    }

    const llvm::DominatorTree tree(kernel);
    std::vector<llvm::Instruction*> waits;
    for (llvm::Instruction& instruction : llvm::instructions(kernel))
        if (calls(instruction, wait_intrinsic))
            waits.push_back(&instruction);
    const auto has_waited = [&](const llvm::Instruction* at) {
        return llvm::any_of(waits, [&](const llvm::Instruction* wait) { return tree.dominates(wait, at); });
    };

    llvm::Instruction* first = nullptr;
    for (llvm::Instruction* access : dependent_accesses(kernel))
        if (!has_waited(access))
            first = first == nullptr ? access : tree.findNearestCommonDominator(first, access);
    if (first != nullptr) {
        const llvm::LoopInfo loops(tree);
        while (const llvm::Loop* around = loops.getLoopFor(first->getParent()))
            first = tree.getNode(around->getHeader())->getIDom()->getBlock()->getTerminator();
        waits.push_back(insert_call(wait_intrinsic, first));
    }
    // The next kernel waits for this one alone, so this one must not end before the last.
    for (llvm::BasicBlock& block : kernel)
        if (llvm::isa<llvm::ReturnInst>(block.getTerminator()) && !has_waited(block.getTerminator()))
            insert_call(wait_intrinsic, block.getTerminator());
    signal_at_start(kernel);
}

} // namespace ingot::kernel
