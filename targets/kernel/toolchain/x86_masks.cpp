#include "targets/kernel/toolchain/x86_masks.hpp"

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Support/KnownBits.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include <vector>

namespace ingot::kernel {
namespace {

struct masked_access {
    llvm::IntrinsicInst* call = nullptr;
    /// The lanes that are not known to be false.
    llvm::APInt possible;

    llvm::Use& mask() const { return call->getArgOperandUse(call->getType()->isVoidTy() ? 2 : 1); }
    unsigned lanes() const { return possible.getBitWidth(); }
    bool is_store() const { return call->getIntrinsicID() == llvm::Intrinsic::masked_store; }
    bool is_narrow_load() const {
        const unsigned bits = call->getType()->getScalarSizeInBits();
        return call->getIntrinsicID() == llvm::Intrinsic::masked_load && !possible.isZero() &&
               (bits == 8 || bits == 16);
    }
};

std::vector<masked_access> find_accesses(llvm::Function& kernel) {
    std::vector<masked_access> found;
    for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
        masked_access access{llvm::dyn_cast<llvm::IntrinsicInst>(&instruction), llvm::APInt{}};
        if (access.call == nullptr || !access.call->getCalledFunction()->getName().starts_with("llvm.masked."))
            continue;
        const unsigned lanes = llvm::cast<llvm::FixedVectorType>(access.mask()->getType())->getNumElements();
        if (lanes > 64)
            continue;
        access.possible = llvm::APInt::getZero(lanes);
        for (unsigned lane = 0; lane < lanes; ++lane)
            access.possible.setBitVal(lane,
                                      !llvm::computeKnownBits(access.mask(), llvm::APInt::getOneBitSet(lanes, lane),
                                                              llvm::SimplifyQuery{kernel.getDataLayout()})
                                           .isZero());
        found.push_back(access);
    }
    return found;
}

/// Moves the access to a branch for when some of the `needed` lanes are off. It gives the end of the other branch.
llvm::Instruction* branch_around(const masked_access& access, const llvm::APInt& needed) {
    llvm::IRBuilder<> b(access.call);
    llvm::Value* bits = b.CreateAnd(b.CreateBitCast(access.mask(), b.getIntNTy(access.lanes())), needed);
    llvm::Instruction* whole = nullptr;
    llvm::Instruction* partial = nullptr;
    llvm::SplitBlockAndInsertIfThenElse(b.CreateICmpEQ(bits, b.getInt(needed)), access.call, &whole, &partial);
    access.call->moveBefore(partial->getIterator());
    return whole;
}

/// AMD's processors take dozens of cycles for AVX2's masked store.
void store_plainly_if_whole(const masked_access& access) {
    llvm::IRBuilder<> b(branch_around(access, access.possible));
    b.CreateAlignedStore(access.call->getArgOperand(0), access.call->getArgOperand(1), llvm::Align(1));
}

/// A constant run of lanes is a shorter vector.
void store_run_plainly(const masked_access& access) {
    const unsigned first = access.possible.countr_zero();
    llvm::IRBuilder<> b(access.call);
    llvm::Value* all = access.call->getArgOperand(0);
    b.CreateAlignedStore(b.CreateShuffleVector(all, llvm::createSequentialMask(first, access.possible.popcount(), 0)),
                         b.CreateConstGEP1_32(all->getType()->getScalarType(), access.call->getArgOperand(1), first),
                         llvm::Align(1));
    access.call->eraseFromParent();
}

/// The lanes from the first possible one to the last, by a plain load.
llvm::Value* load_run(llvm::IRBuilder<>& b, const masked_access& access) {
    const unsigned first = access.possible.countr_zero();
    const unsigned count = access.possible.getActiveBits() - first;
    llvm::Type* element = access.call->getType()->getScalarType();
    llvm::Value* run =
        b.CreateAlignedLoad(llvm::FixedVectorType::get(element, count),
                            b.CreateConstGEP1_32(element, access.call->getArgOperand(0), first), llvm::Align(1));
    std::vector<int> places(access.lanes(), llvm::PoisonMaskElem);
    for (unsigned i = 0; i < count; ++i)
        places[first + i] = static_cast<int>(i);
    return b.CreateSelect(access.mask(), b.CreateShuffleVector(run, places), access.call->getArgOperand(2));
}

/// AVX2 masks no element under 32 bits, so each would be a branch. What lies between two that are read can be read too.
void load_plainly_if_ends_exist(const masked_access& access) {
    llvm::APInt ends = llvm::APInt::getOneBitSet(access.lanes(), access.possible.countr_zero());
    ends.setBit(access.possible.getActiveBits() - 1);
    llvm::Instruction* whole = branch_around(access, ends);

    llvm::IRBuilder<> b(whole);
    llvm::Value* plain = load_run(b, access);
    b.SetInsertPoint(whole->getSuccessor(0)->begin());
    llvm::PHINode* either = b.CreatePHI(plain->getType(), 2);
    access.call->replaceAllUsesWith(either);
    either->addIncoming(plain, whole->getParent());
    either->addIncoming(access.call, access.call->getParent());
}

void drop_constant_mask(const masked_access& access) {
    if (access.is_store() && access.possible.isShiftedMask()) {
        store_run_plainly(access);
    } else if (access.is_narrow_load()) {
        llvm::IRBuilder<> b(access.call);
        access.call->replaceAllUsesWith(load_run(b, access));
        access.call->eraseFromParent();
    }
}

/// The same bits, from an empty instruction that the backend cannot see through.
llvm::Value* hidden(llvm::IRBuilder<>& b, llvm::Value* bits) {
    llvm::FunctionType* type = llvm::FunctionType::get(b.getInt64Ty(), {b.getInt64Ty()}, false);
    llvm::CallInst* call =
        b.CreateCall(llvm::InlineAsm::get(type, "", "=r,0", false), {b.CreateZExt(bits, b.getInt64Ty())});
    call->setDoesNotAccessMemory();
    return b.CreateTrunc(call, bits->getType());
}

} // namespace

void repair_x86_masks(llvm::Function& kernel, bool has_mask_registers) {
    llvm::Value* unknown_zero = nullptr;
    for (const masked_access& access : find_accesses(kernel)) {
        if (const auto* fixed = llvm::dyn_cast<llvm::Constant>(access.mask())) {
            if (!has_mask_registers && !fixed->containsUndefOrPoisonElement())
                drop_constant_mask(access);
            continue;
        }
        if (!has_mask_registers && access.is_store() && access.possible.isAllOnes())
            store_plainly_if_whole(access);
        if (!has_mask_registers && access.is_narrow_load())
            load_plainly_if_ends_exist(access);
        if (access.possible.isAllOnes())
            continue;

        // Where LLVM 22's backend can tell that some lanes of a computed mask are false, it may lose them in splitting
        // the vector, and access them with no mask.
        llvm::Use& mask = access.mask();
        llvm::IRBuilder<> b(access.call);
        if (has_mask_registers) {
            mask = b.CreateBitCast(hidden(b, b.CreateBitCast(mask, b.getIntNTy(access.lanes()))), mask->getType());
            continue;
        }
        // Here hidden bits would come back lane by lane.
        if (unknown_zero == nullptr) {
            llvm::IRBuilder<> first(&*kernel.getEntryBlock().getFirstInsertionPt());
            unknown_zero = hidden(first, first.getInt32(0));
        }
        llvm::Value* zeros = b.CreateVectorSplat(access.lanes(), unknown_zero);
        mask = b.CreateIsNeg(b.CreateOr(b.CreateSExt(mask, zeros->getType()), zeros));
    }
}

} // namespace ingot::kernel
