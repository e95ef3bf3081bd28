#include "targets/kernel/compile.hpp"

#include "targets/kernel/state.hpp"
#include "targets/kernel/toolchain/amdgpu.hpp"
#include "targets/kernel/toolchain/builder.hpp"
#include "targets/kernel/toolchain/link.hpp"
#include "targets/kernel/toolchain/ptx_repairs.hpp"
#include "targets/kernel/toolchain/retarget.hpp"
#include "targets/kernel/toolchain/translate.hpp"
#include "targets/kernel/toolchain/waits.hpp"
#include "targets/kernel/toolchain/x86_masks.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include <mutex>

namespace ingot::kernel {
namespace {

/// Generators unroll and vectorise for themselves, and the GPU backends bring their own passes over addresses. Nothing
/// here turns a loop into a call to `memset` or `memcpy`.
constexpr const char* optimizing_pipeline =
    "function(sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,"
    "simplifycfg,reassociate,loop-mssa(loop-rotate,licm),gvn,"
    "instcombine<no-verify-fixpoint>,adce,simplifycfg)";

void initialize_llvm() {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    // Addresses in shared memory have 32 bits. It has to be the initial value, to which lld resets every option.
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast)
    static_cast<llvm::cl::opt<bool>*>(llvm::cl::getRegisteredOptions()["nvptx-short-ptr"])->setInitialValue(true);
    llvm::install_fatal_error_handler([](void*, const char* reason, bool) { fail("LLVM reports: ", reason); });
}

llvm::Triple triple_of(architecture arch) {
    if (arch == architecture::host)
        return llvm::Triple(llvm::sys::getProcessTriple());
    return llvm::Triple(arch == architecture::nvptx ? "nvptx64-nvidia-cuda" : "amdgcn-amd-amdhsa");
}

/// The host's calling convention, as a function that calls `body`. The body stays a function of its own, because its
/// parameters say which buffers cannot overlap.
void add_host_entry(llvm::Function& body) {
    // The range of blocks comes in registers, and the other arguments from an array.
    constexpr unsigned passed = 2;
    const std::string name = body.getName().str();
    body.setName(name + ".body");
    body.setLinkage(llvm::Function::InternalLinkage);
    body.addFnAttr("prefer-vector-width", "512");
    body.addFnAttr("min-legal-vector-width", "512");

    llvm::IRBuilder<> b(body.getContext());
    auto* type = llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty()}, false);
    auto* entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, body.getParent());
    entry->setDoesNotThrow();
    b.SetInsertPoint(llvm::BasicBlock::Create(body.getContext(), "", entry));
    std::vector<llvm::Value*> arguments;
    for (const llvm::Argument& parameter : body.args()) {
        const unsigned i = parameter.getArgNo();
        if (i < passed)
            arguments.push_back(entry->getArg(i + 1));
        else
            arguments.push_back(
                b.CreateLoad(parameter.getType(), b.CreateConstGEP1_64(b.getInt64Ty(), entry->getArg(0), i - passed)));
    }
    b.CreateCall(&body, arguments);
    b.CreateRetVoid();
}

/// Tells the optimiser what the intrinsics' own declarations leave out.
void describe_intrinsics(llvm::Function& kernel, int threads) {
    for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
        auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
        if (call == nullptr)
            continue;
        if (const auto* assembly = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand())) {
            const llvm::StringRef text = assembly->getAsmString();
            if (text.contains(".aligned") || text.starts_with("bar."))
                call->setConvergent();
            continue;
        }
        const llvm::StringRef name = call->getCalledFunction()->getName();
        if (name.ends_with(".tid.x") || name.ends_with(".workitem.id.x"))
            call->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, threads)});
        else if (name.ends_with(".ctaid.x") || name.ends_with(".workgroup.id.x"))
            call->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt::getSignedMaxValue(32)});
        else if (name.contains(".mma.") || name.contains(".ldmatrix."))
            call->setConvergent();
        // NVIDIA's compiler drops this one unless it knows how many registers a thread starts with.
        else if (name.contains(".setmaxnreg."))
            kernel.addFnAttr("nvvm.minctasm", "1");
    }
}

/// With clusters, the address of shared memory comes from a special register, which is slow to read. LLVM would name it
/// anew in each role of a kernel, on the way to the first load.
void find_shared_memory_once(llvm::Function& kernel) {
    llvm::Module& module = *kernel.getParent();
    if (module.getFunction("llvm.nvvm.mbarrier.init.shared") == nullptr)
        return;
    llvm::GlobalVariable* shared = module.getNamedGlobal(kernel.getName().str() + "_shared");
    llvm::convertUsersOfConstantsToInstructions({shared});
    llvm::IRBuilder<> b(&*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
    llvm::FunctionType* type = llvm::FunctionType::get(shared->getType(), {shared->getType()}, false);
    llvm::CallInst* found = b.CreateCall(llvm::InlineAsm::get(type, "mov.u32 $0, $1;", "=r,r", true), {shared});
    shared->replaceUsesWithIf(found, [&](const llvm::Use& use) {
        return use.getUser() != found && llvm::isa<llvm::Instruction>(use.getUser());
    });
}

void pass_tensor_maps_by_value(llvm::Function& kernel) {
    llvm::LLVMContext& context = kernel.getContext();
    for (llvm::Argument& parameter : kernel.args()) {
        if (parameter.getType() != llvm::PointerType::get(context, 0))
            continue;
        llvm::AttrBuilder attributes(context);
        attributes.addByValAttr(llvm::ArrayType::get(llvm::Type::getInt8Ty(context), 128));
        parameter.addAttrs(attributes.addAlignmentAttr(64).addAttribute("nvvm.grid_constant"));
    }
}

/// NVIDIA's compiler then aims at no more blocks than one, and no load becomes `ld.global.nc`, which it moves freely.
void hold_loads_in_place(llvm::Function& kernel) {
    kernel.addFnAttr("nvvm.minctasm", "1");
    for (llvm::Argument& parameter : kernel.args())
        parameter.removeAttr(llvm::Attribute::NoAlias);
}

void make_entry_point(llvm::Function& kernel, const function& f) {
    describe_intrinsics(kernel, f.threads());
    kernel.setDoesNotThrow();
    kernel.addFnAttr("no-builtins");
    switch (f.target().arch) {
    case architecture::host:
        add_host_entry(kernel);
        break;
    case architecture::nvptx:
        kernel.setCallingConv(llvm::CallingConv::PTX_Kernel);
        kernel.addFnAttr("nvvm.reqntid", to_text(f.threads()));
        pass_tensor_maps_by_value(kernel);
        if (const std::optional<std::vector<bool>>& is_constant = f.get_state().constant_parameters)
            mark_as_overlapping(kernel, *is_constant);
        if (f.get_state().keeps_loads_early)
            hold_loads_in_place(kernel);
        if (f.cluster() > 1)
            kernel.addFnAttr("nvvm.cluster_dim", to_text(f.cluster(), ",1,1"));
        break;
    case architecture::amdgpu:
        mark_amdgpu_kernel(kernel, f.target(), f.threads());
        break;
    }
}

void run_passes(llvm::Module& module, const char* pipeline, llvm::TargetMachine* target) {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager call_graphs;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder passes(target);
    passes.registerModuleAnalyses(modules);
    passes.registerCGSCCAnalyses(call_graphs);
    passes.registerFunctionAnalyses(functions);
    passes.registerLoopAnalyses(loops);
    passes.crossRegisterProxies(loops, functions, call_graphs, modules);
    llvm::ModulePassManager manager;
    llvm::cantFail(passes.parsePassPipeline(manager, pipeline));
    manager.run(module, modules);
}

/// LLVM 22's x86 backend does this too, but where the value was just truncated it stores the wider element.
void unmask_single_lane_stores(llvm::Function& kernel) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(kernel))) {
        auto* store = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
        if (store == nullptr || store->getIntrinsicID() != llvm::Intrinsic::masked_store)
            continue;
        const llvm::APInt lanes = llvm::possiblyDemandedEltsInMask(store->getArgOperand(2));
        if (!llvm::isa<llvm::ConstantVector>(store->getArgOperand(2)) || !lanes.isPowerOf2())
            continue;
        llvm::IRBuilder<> b(store);
        llvm::Value* element = b.CreateExtractElement(store->getArgOperand(0), lanes.logBase2());
        b.CreateStore(element, b.CreateConstGEP1_32(element->getType(), store->getArgOperand(1), lanes.logBase2()));
        store->eraseFromParent();
    }
}

/// The machine's features, and what LLVM should choose otherwise than by its own tables.
std::string tuned_features(const machine& target) {
    std::string features = target.features;
    // SSE4a has no AVX form, and Zen takes about 100 cycles to switch between the two.
    if (has_feature(target, "sse4a"))
        features += ",-sse4a";
    // A gather that is taken apart has a branch for each masked lane, and is half as fast.
    if (target.processor == "znver3")
        features += ",+fast-gather";
    return features;
}

/// LLVM's optimiser and code generator for one machine.
class backend {
public:
    explicit backend(const machine& target, llvm::CodeGenOptLevel effort = llvm::CodeGenOptLevel::Default) {
        static std::once_flag once;
        std::call_once(once, initialize_llvm);
        const llvm::Triple triple = triple_of(target.arch);
        std::string complaint;
        const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, complaint);
        if (found == nullptr)
            fail("LLVM reports: ", complaint);
        llvm::TargetOptions options;
        // The check of AMD's waits reads a comment.
        options.MCOptions.AsmVerbose = target.arch == architecture::amdgpu;
        machine_.reset(found->createTargetMachine(triple, target.processor, tuned_features(target), options,
                                                  llvm::Reloc::PIC_, {}, effort));
    }

    void adopt(llvm::Module& module) const {
        module.setTargetTriple(machine_->getTargetTriple());
        module.setDataLayout(machine_->createDataLayout());
    }

    void optimize(llvm::Module& module) const {
        std::string complaint;
        llvm::raw_string_ostream out(complaint);
        if (llvm::verifyModule(module, &out))
            fail("LLVM reports: ", complaint);

        run_passes(module, optimizing_pipeline, machine_.get());
        for (llvm::Function& each : module) {
            unmask_single_lane_stores(each);
            if (machine_->getTargetTriple().isX86())
                repair_x86_masks(each, machine_->getMCSubtargetInfo()->checkFeatures("+avx512f"));
            separate_loads_to_lds(each);
            place_waits(each);
        }
    }

    std::string emit(llvm::Module& module, llvm::CodeGenFileType kind) const {
        llvm::SmallString<0> bytes;
        llvm::raw_svector_ostream out(bytes);
        llvm::legacy::PassManager manager;
        if (machine_->addPassesToEmitFile(manager, out, nullptr, kind))
            fail("LLVM cannot write code for ", machine_->getTargetTriple().str());
        manager.run(module);
        return std::string(bytes);
    }

private:
    std::unique_ptr<llvm::TargetMachine> machine_;
};

class without_strength_reduction final : public llvm::OptPassGate {
public:
    bool isEnabled() const override { return true; }
    bool shouldRunPass(llvm::StringRef pass, llvm::StringRef /*unit*/) const override {
        return pass != "slsr" && pass != "nary-reassociate";
    }
};

/// Without a handler, LLVM prints an error and ends the process.
void record_error(const llvm::DiagnosticInfo* diagnostic, void* errors) {
    if (diagnostic->getSeverity() != llvm::DS_Error)
        return;
    llvm::raw_string_ostream out(*static_cast<std::string*>(errors));
    llvm::DiagnosticPrinterRawOStream printer(out);
    diagnostic->print(printer);
}

/// Takes the module as it would go to the GPU's code generator.
std::string emit_for_simulator(llvm::Module& module, const function& f) {
    machine host = host_machine();
    // These instructions flush subnormal numbers, which a GPU keeps.
    if (!host_is_aarch64)
        host.features += ",-avx512bf16,-avxneconvert";
    const backend target(host, llvm::CodeGenOptLevel::Less);
    target.adopt(module);
    // With no target, no masked access is legal, and each lane gets a load or store of its own.
    run_passes(module, "function(scalarize-masked-mem-intrin)", nullptr);
    retarget_to_simulator(*module.getFunction(f.name()), f.threads(), f.cluster());
    return target.emit(module, llvm::CodeGenFileType::ObjectFile);
}

/// All that the steps after `make_entry_point` read.
std::string key_of(const llvm::Module& module, const function& f) {
    std::string key =
        to_text(f.target().processor, ' ', f.target().features, ' ', f.get_state().reduces_strength, '\n');
    if (f.target().simulated)
        key +=
            to_text(f.threads(), ' ', f.cluster(), ' ', host_machine().processor, ' ', host_machine().features, '\n');
    llvm::raw_string_ostream(key) << module;
    return key;
}

/// `sm_89` converts FP8 only from PTX 8.1 on. Other kernels keep their older version, which more drivers take.
machine with_needed_ptx(machine target, const llvm::Module& module) {
    for (const llvm::Function& each : module)
        if (each.isIntrinsic() && (each.getName().contains("e4m3x2") || each.getName().contains("e5m2x2")))
            target.features = "+ptx81," + target.features;
    return target;
}

compiled_kernel lower(function& f, bool keep_forms, const code_cache& cache) {
    compiled_kernel result;
    mlir::Operation* source = f.get_state().ir.finish();
    if (keep_forms)
        result.mlir = mlir_text(source);

    std::string errors;
    without_strength_reduction gate;
    llvm::LLVMContext context;
    if (!f.get_state().reduces_strength)
        context.setOptPassGate(gate);
    context.setDiagnosticHandlerCallBack(record_error, &errors);
    const std::unique_ptr<llvm::Module> module = translate(source, context);
    const backend target(with_needed_ptx(f.target(), *module));
    target.adopt(*module);
    make_entry_point(*module->getFunction(f.name()), f);

    const bool is_ptx = f.target().arch == architecture::nvptx && !f.target().simulated;
    const auto build = [&] {
        target.optimize(*module);
        if (is_ptx)
            find_shared_memory_once(*module->getFunction(f.name()));
        if (keep_forms) {
            llvm::raw_string_ostream(result.llvm) << *module;
            result.assembly = target.emit(*llvm::CloneModule(*module), llvm::CodeGenFileType::AssemblyFile);
        }
        const auto kind = is_ptx ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
        std::string code = f.target().simulated ? emit_for_simulator(*module, f) : target.emit(*module, kind);
        if (!errors.empty())
            fail("LLVM reports: ", errors);
        return is_ptx ? admit_fp8_products(hide_negations(std::move(code))) : link_shared_object(code);
    };
    result.code = cache && !keep_forms ? cache(key_of(*module, f), build) : build();
    if (is_ptx && keep_forms)
        result.assembly = result.code;
    return result;
}

} // namespace

void skip_strength_reduction(function& f) { f.get_state().reduces_strength = false; }

compiled_kernel compile(function& f, bool keep_forms, const code_cache& cache) {
    try {
        return lower(f, keep_forms, cache);
    } catch (const error& problem) {
        fail("cannot compile kernel ", f.name(), " for ", f.target().processor, ": ", problem.what());
    }
}

} // namespace ingot::kernel
