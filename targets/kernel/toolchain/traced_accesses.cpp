#include "targets/kernel/traced_accesses.hpp"

#include "targets/kernel/toolchain/builder.hpp"

#include <ingot/error.hpp>

#include <llvm/ADT/PostOrderIterator.h>
#include <llvm/Analysis/ConstantFolding.h>
#include <llvm/Analysis/LoopInfo.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Operator.h>
#include <llvm/Support/SourceMgr.h>

#include <array>

namespace ingot::kernel {
namespace {

/// The name of the intrinsic that it calls, or its assembly.
llvm::StringRef callee_of(const llvm::Instruction& instruction) {
    const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call == nullptr)
        return {};
    const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
    return assembly != nullptr ? assembly->getAsmString() : call->getCalledOperand()->getName();
}

/// By the same measure as `gpu::find_main_loop`. Null if there is none.
const llvm::Loop* main_loop_of(const llvm::LoopInfo& loops) {
    const llvm::Loop* found = nullptr;
    std::array<int, 3> heaviest{};
    for (const llvm::Loop* loop : loops.getLoopsInPreorder()) {
        std::array<int, 3> weight{};
        for (const llvm::BasicBlock* block : loop->blocks()) {
            if (loops.getLoopFor(block) != loop)
                continue;
            for (const llvm::Instruction& instruction : *block) {
                const llvm::StringRef name = callee_of(instruction);
                const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(instruction.getType());
                const int lanes = vector != nullptr ? static_cast<int>(vector->getNumElements()) : 1;
                weight[0] += name.contains("mma") || name.contains("mfma") ? 1 : 0;
                weight[1] += name.contains("fma") || name.contains("dot") || name.contains("dp4a") ? lanes : 0;
                weight[2] += lanes;
            }
        }
        if (weight > heaviest) {
            heaviest = weight;
            found = loop;
        }
    }
    return found;
}

/// One lane's integers and addresses, by constant folding. An address is an offset from its buffer.
class lane_values {
public:
    lane_values(llvm::Function& kernel, int lane) : layout_(kernel.getDataLayout()), lane_(lane) {
        for (llvm::BasicBlock* block : llvm::ReversePostOrderTraversal<llvm::Function*>(&kernel))
            for (llvm::Instruction& instruction : *block)
                if (instruction.getType()->isIntOrIntVectorTy() || instruction.getType()->isPointerTy())
                    known_[&instruction] = evaluate(instruction);
    }

    std::uint32_t number(llvm::Value* x) const {
        const auto* found = llvm::dyn_cast_if_present<llvm::ConstantInt>(value_of(x));
        return found != nullptr ? static_cast<std::uint32_t>(found->getValue().sextOrTrunc(32).getZExtValue()) : 0;
    }

private:
    static llvm::Constant* constant_like(const llvm::Value& x, std::uint32_t number) {
        llvm::Type* type = x.getType()->isPointerTy() ? llvm::Type::getInt32Ty(x.getContext()) : x.getType();
        return number == 0 ? llvm::Constant::getNullValue(type) : llvm::ConstantInt::get(type, number);
    }

    llvm::Constant* value_of(llvm::Value* x) const {
        constexpr std::uint32_t any_size = 1024;
        if (llvm::Constant* found = known_.lookup(x))
            return found;
        if (auto* step = llvm::dyn_cast<llvm::GEPOperator>(x); step != nullptr && x->getType()->isPointerTy())
            return address_of(*step);
        if (auto* constant = llvm::dyn_cast<llvm::Constant>(x); constant != nullptr && !x->getType()->isPointerTy())
            return constant;
        return constant_like(*x, llvm::isa<llvm::Argument>(x) && x->getType()->isIntegerTy(64) ? any_size : 0);
    }

    llvm::Constant* address_of(llvm::GEPOperator& step) const {
        const unsigned bits = layout_.getIndexSizeInBits(step.getPointerAddressSpace());
        llvm::SmallMapVector<llvm::Value*, llvm::APInt, 4> terms;
        llvm::APInt offset(bits, 0);
        step.collectOffset(layout_, bits, terms, offset);
        std::uint64_t sum = number(step.getPointerOperand()) + offset.getZExtValue();
        for (const auto& [index, scale] : terms)
            sum += number(index) * scale.getZExtValue();
        return constant_like(step, static_cast<std::uint32_t>(sum));
    }

    llvm::Constant* evaluate(llvm::Instruction& instruction) const {
        const llvm::StringRef name = callee_of(instruction);
        if (name.ends_with(".tid.x") || name.ends_with(".workitem.id.x"))
            return constant_like(instruction, lane_);
        if (auto* phi = llvm::dyn_cast<llvm::PHINode>(&instruction))
            for (llvm::Value* incoming : phi->incoming_values())
                if (!llvm::isa<llvm::Instruction>(incoming) || known_.contains(incoming))
                    return value_of(incoming);
        if (auto* choice = llvm::dyn_cast<llvm::SelectInst>(&instruction))
            return value_of(number(choice->getCondition()) != 0 ? choice->getTrueValue() : choice->getFalseValue());
        if (instruction.getType()->isPointerTy() || instruction.mayReadOrWriteMemory() ||
            llvm::isa<llvm::PHINode>(instruction))
            return value_of(&instruction);
        llvm::SmallVector<llvm::Constant*> operands;
        for (llvm::Value* operand : instruction.operands()) {
            if (operand->getType()->isPointerTy() && !llvm::isa<llvm::Function>(operand))
                return value_of(&instruction);
            operands.push_back(llvm::isa<llvm::Constant>(operand) ? llvm::cast<llvm::Constant>(operand)
                                                                  : value_of(operand));
        }
        llvm::Constant* folded = llvm::ConstantFoldInstOperands(&instruction, operands, layout_);
        return folded != nullptr && !llvm::isa<llvm::UndefValue>(folded) ? folded : value_of(&instruction);
    }

    const llvm::DataLayout& layout_;
    std::uint32_t lane_;
    llvm::DenseMap<llvm::Value*, llvm::Constant*> known_;
};

void add_accesses(llvm::Instruction& instruction, std::span<const lane_values> warp, std::vector<traced_access>& all) {
    const llvm::DataLayout& layout = instruction.getDataLayout();
    const llvm::StringRef name = callee_of(instruction);
    llvm::Value* address = llvm::getLoadStorePointerOperand(&instruction);
    int bytes = 0;
    if (address != nullptr) {
        bytes = static_cast<int>(layout.getTypeStoreSize(llvm::getLoadStoreType(&instruction)));
    } else if (name.contains(".ds.read.") || name.contains(".ldmatrix.") || name.contains(".stmatrix.")) {
        address = instruction.getOperand(0);
        bytes = name.contains("matrix") ? 16 : 8;
        // Eight lanes address each of NVIDIA's matrices.
        warp = warp.first(name.contains(".x1") ? 8 : name.contains(".x2") ? 16 : warp.size());
    }
    if (address == nullptr || address->getType()->getPointerAddressSpace() != shared_address_space)
        return;
    for (int first = 0; first < bytes; first += 16) {
        traced_access& next = all.emplace_back(traced_access{std::min(bytes, 16), instruction.getType()->isVoidTy()});
        for (const lane_values& lane : warp)
            next.addresses.push_back(lane.number(address) + first);
    }
}

} // namespace

std::vector<traced_access> trace_shared_accesses(const std::string& llvm_ir, int warp_size) {
    llvm::LLVMContext context;
    llvm::SMDiagnostic complaint;
    const std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(llvm_ir, complaint, context);
    if (module == nullptr)
        fail("LLVM reports: ", complaint.getMessage().str());
    std::vector<traced_access> all;
    for (llvm::Function& kernel : *module) {
        if (kernel.isDeclaration() || module->global_empty())
            continue;
        std::vector<lane_values> warp;
        for (int lane = 0; lane < warp_size; ++lane)
            warp.emplace_back(kernel, lane);
        const llvm::LoopInfo loops{llvm::DominatorTree{kernel}};
        const llvm::Loop* loop = main_loop_of(loops);
        for (llvm::BasicBlock& block : kernel)
            if (loop == nullptr || loop->contains(&block))
                for (llvm::Instruction& instruction : block)
                    add_accesses(instruction, warp, all);
    }
    return all;
}

} // namespace ingot::kernel
