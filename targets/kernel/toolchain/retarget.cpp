#include "targets/kernel/toolchain/retarget.hpp"

#include "targets/kernel/simulation.hpp"
#include "targets/kernel/toolchain/builder.hpp"
#include "targets/kernel/toolchain/waits.hpp"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

namespace ingot::kernel {
namespace {

/// Address spaces stay as they are: to a host's backend they are all the one memory.
class retargeter {
public:
    explicit retargeter(llvm::Function& kernel)
        : kernel_(kernel), module_(*kernel.getParent()), b_(kernel.getContext()) {}

    void run(int threads, int cluster_blocks) {
        std::vector<llvm::Instruction*> original;
        for (llvm::Instruction& instruction : llvm::instructions(kernel_))
            original.push_back(&instruction);
        open_entry();
        // Addresses of shared memory become offsets.
        for (llvm::GlobalVariable& shared : llvm::make_early_inc_range(module_.globals())) {
            shared.replaceAllUsesWith(llvm::Constant::getNullValue(shared.getType()));
            shared.eraseFromParent();
        }
        for (llvm::Instruction* instruction : original)
            rewrite(*instruction);
        describe(threads, cluster_blocks);
        close_entry();
        define_bf16_rounding();
    }

private:
    void open_entry() {
        auto* type = llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy(), b_.getPtrTy()}, false);
        entry_ = llvm::Function::Create(type, llvm::Function::ExternalLinkage, "", module_);
        entry_->takeName(&kernel_);
        entry_->setDoesNotThrow();
        entry_->addFnAttr(llvm::Attribute::NullPointerIsValid);
        entry_->addFnAttr("no-builtins");
        entry_->splice(entry_->end(), &kernel_);
        b_.SetInsertPoint(entry_->getEntryBlock().begin());
        operands_ = b_.CreateAlloca(b_.getInt8Ty(), b_.getInt32(1));
        results_ = b_.CreateAlloca(b_.getInt8Ty(), b_.getInt32(1));
    }

    /// Until now the old parameters have told which buffer an address belongs to.
    void close_entry() {
        b_.SetInsertPoint(entry_->getEntryBlock().begin());
        for (llvm::Argument& parameter : kernel_.args()) {
            llvm::Value* place = b_.CreateConstGEP1_64(b_.getInt64Ty(), entry_->getArg(0), parameter.getArgNo());
            parameter.replaceAllUsesWith(b_.CreateLoad(parameter.getType(), place));
        }
        kernel_.eraseFromParent();
    }

    void rewrite(llvm::Instruction& instruction) {
        b_.SetInsertPoint(&instruction);
        if (auto* load = llvm::dyn_cast<llvm::LoadInst>(&instruction)) {
            // LLVM 22's x86 backend may repeat part of a load behind later calls, such as a barrier.
            load->setVolatile(load->getPointerAddressSpace() == shared_address_space);
            check_access(load->getOperandUse(llvm::LoadInst::getPointerOperandIndex()), load->getType(),
                         load->getAlign(), 0);
        } else if (auto* store = llvm::dyn_cast<llvm::StoreInst>(&instruction)) {
            check_access(store->getOperandUse(llvm::StoreInst::getPointerOperandIndex()),
                         store->getValueOperand()->getType(), store->getAlign(), 1);
        } else if (auto* atomic = llvm::dyn_cast<llvm::AtomicRMWInst>(&instruction)) {
            check_access(atomic->getOperandUse(llvm::AtomicRMWInst::getPointerOperandIndex()), atomic->getType(),
                         atomic->getAlign(), atomic_write);
            atomic->setSyncScopeID(llvm::SyncScope::System);
        } else if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
            if (call->getType() == b_.getPtrTy(buffer_resource_address_space)) {
                call->replaceAllUsesWith(b_.CreateAddrSpaceCast(call->getArgOperand(0), call->getType()));
                call->eraseFromParent();
            } else if (call->isInlineAsm() || call->getCalledFunction()->isTargetIntrinsic()) {
                call_simulator(*call);
            }
        } else if (llvm::isa<llvm::FenceInst>(instruction)) {
            instruction.eraseFromParent();
        }
    }

    std::uint32_t bytes_of(llvm::Type* type) const {
        return static_cast<std::uint32_t>(module_.getDataLayout().getTypeStoreSize(type));
    }

    llvm::Value* address_of(llvm::Value* pointer) {
        // The optimiser knew that an address in shared memory has 32 bits.
        const bool is_shared = pointer->getType()->getPointerAddressSpace() == shared_address_space;
        return b_.CreateZExt(b_.CreatePtrToInt(pointer, b_.getIntNTy(is_shared ? 32 : 64)), b_.getInt64Ty());
    }

    static std::int32_t parameter_of(const llvm::Value* pointer) {
        const auto* parameter = llvm::dyn_cast<llvm::Argument>(llvm::getUnderlyingObjectAggressive(pointer));
        return parameter == nullptr ? any_parameter : static_cast<std::int32_t>(parameter->getArgNo());
    }

    /// Calls the member of `simulated_thread` that is at this offset.
    llvm::Value* call_back(std::size_t member, llvm::Type* result, std::vector<llvm::Value*> arguments) {
        llvm::Value* thread = entry_->getArg(1);
        arguments.insert(arguments.begin(), thread);
        const auto types = llvm::map_to_vector(arguments, [](const llvm::Value* x) { return x->getType(); });
        llvm::Value* callee = b_.CreateLoad(b_.getPtrTy(), b_.CreatePtrAdd(thread, b_.getInt64(member)));
        return b_.CreateCall(llvm::FunctionType::get(result, types, false), callee, arguments);
    }

    void check_access(llvm::Use& pointer, llvm::Type* accessed, llvm::Align alignment, std::int32_t writes) {
        const unsigned space = pointer->getType()->getPointerAddressSpace();
        if (space != global_address_space && space != shared_address_space)
            return;
        std::vector<llvm::Value*> arguments = {address_of(pointer), b_.getInt32(bytes_of(accessed)),
                                               b_.getInt32(alignment.value()), b_.getInt32(writes)};
        std::size_t member = offsetof(simulated_thread, access_shared);
        if (space == global_address_space) {
            arguments.push_back(b_.getInt32(parameter_of(pointer)));
            member = offsetof(simulated_thread, access_global);
        }
        pointer.set(call_back(member, b_.getPtrTy(), arguments));
    }

    static void reserve(llvm::AllocaInst& frame, std::uint32_t bytes) {
        const auto* size = llvm::cast<llvm::ConstantInt>(frame.getArraySize());
        if (size->getZExtValue() < bytes)
            frame.setOperand(0, llvm::ConstantInt::get(size->getType(), bytes));
    }

    static llvm::StringRef name_of(const llvm::CallInst& call) {
        const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call.getCalledOperand());
        return assembly == nullptr ? call.getCalledFunction()->getName() : assembly->getAsmString().split(' ').first;
    }

    void call_simulator(llvm::CallInst& call) {
        std::uint32_t packed = 0;
        const auto pack = [&](llvm::Value* x) {
            b_.CreateAlignedStore(x, b_.CreatePtrAdd(operands_, b_.getInt64(packed)), llvm::Align(1));
            packed += bytes_of(x->getType());
        };
        for (llvm::Value* operand : call.args()) {
            if (operand->getType()->isPointerTy()) {
                pack(address_of(operand));
                pack(b_.getInt64(parameter_of(operand)));
            } else {
                pack(operand);
            }
        }
        reserve(*operands_, packed);

        call_back(offsetof(simulated_thread, call), b_.getVoidTy(), {b_.getInt32(sites_++), operands_, results_});
        intrinsics_ += name_of(call).str() + " ";
        if (!call.getType()->isVoidTy()) {
            reserve(*results_, bytes_of(call.getType()));
            call.replaceAllUsesWith(b_.CreateAlignedLoad(call.getType(), results_, llvm::Align(1)));
        }
        call.eraseFromParent();
    }

    void describe(int threads, int cluster_blocks) {
        llvm::Constant* description = llvm::ConstantStruct::getAnon(
            {b_.getInt32(threads), b_.getInt32(cluster_blocks), b_.getInt32(kernel_.arg_size()),
             b_.CreateGlobalString(intrinsics_, "", 0, &module_)});
        export_constant(simulated_kernel_symbol, description);
        std::string constants;
        for (const llvm::Argument& parameter : kernel_.args())
            constants.push_back(is_marked_constant(parameter) ? 1 : 0);
        export_constant(simulated_constants_symbol, llvm::ConstantDataArray::getString(b_.getContext(), constants));
    }

    void export_constant(const char* symbol, llvm::Constant* content) {
        llvm::GlobalVariable* exported = module_.getOrInsertGlobal(symbol, content->getType());
        exported->setInitializer(content);
        exported->setConstant(true);
    }

    /// x86 rounds to bf16 by calling this function, which older runtime libraries do not have.
    void define_bf16_rounding() {
        auto* type = llvm::FunctionType::get(b_.getBFloatTy(), {b_.getFloatTy()}, false);
        auto* rounding = llvm::Function::Create(type, llvm::Function::ExternalLinkage, "__truncsfbf2", module_);
        rounding->setVisibility(llvm::Function::HiddenVisibility);
        b_.SetInsertPoint(llvm::BasicBlock::Create(module_.getContext(), "", rounding));
        llvm::Value* x = rounding->getArg(0);
        llvm::Value* bits = b_.CreateBitCast(x, b_.getInt32Ty());
        llvm::Value* is_odd = b_.CreateAnd(b_.CreateLShr(bits, 16), 1);
        llvm::Value* rounded = b_.CreateLShr(b_.CreateAdd(b_.CreateAdd(bits, b_.getInt32(0x7FFF)), is_odd), 16);
        llvm::Value* result = b_.CreateSelect(b_.CreateFCmpUNO(x, x), b_.getInt32(0x7FFF), rounded);
        b_.CreateRet(b_.CreateBitCast(b_.CreateTrunc(result, b_.getInt16Ty()), b_.getBFloatTy()));
    }

    llvm::Function& kernel_;
    llvm::Module& module_;
    llvm::IRBuilder<> b_;
    llvm::Function* entry_ = nullptr;
    llvm::AllocaInst* operands_ = nullptr;
    llvm::AllocaInst* results_ = nullptr;
    std::uint32_t sites_ = 0;
    std::string intrinsics_;
};

} // namespace

void retarget_to_simulator(llvm::Function& kernel, int threads, int cluster_blocks) {
    retargeter(kernel).run(threads, cluster_blocks);
}

} // namespace ingot::kernel
