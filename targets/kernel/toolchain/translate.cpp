#include "targets/kernel/toolchain/translate.hpp"

#include <ingot/error.hpp>

#include <llvm/IR/Module.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Rewrite/PatternApplicator.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

namespace ingot::kernel {
namespace {

/// Applies the patterns directly. The conversion driver would record every operation that each split of a block moves,
/// which is quadratic in a kernel with many masked accesses.
bool flatten_control_flow(mlir::Operation* module) {
    mlir::MLIRContext* context = module->getContext();
    context->loadDialect<mlir::cf::ControlFlowDialect>();
    mlir::RewritePatternSet patterns(context);
    mlir::populateSCFToControlFlowConversionPatterns(patterns);
    const mlir::FrozenRewritePatternSet frozen(std::move(patterns));
    mlir::PatternApplicator applicator(frozen);
    applicator.applyDefaultCostModel();

    std::vector<mlir::Operation*> structured;
    module->walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
        if (op->getNumRegions() > 0 && op->getName().getDialectNamespace() == "scf")
            structured.push_back(op);
    });
    mlir::PatternRewriter rewriter(context);
    return llvm::all_of(structured,
                        [&](mlir::Operation* op) { return applicator.matchAndRewrite(op, rewriter).succeeded(); });
}

bool convert_to_llvm_dialect(mlir::Operation* module) {
    mlir::MLIRContext* context = module->getContext();
    const mlir::LLVMTypeConverter types(context);
    mlir::RewritePatternSet patterns(context);
    mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
    mlir::populateMathToLLVMConversionPatterns(types, patterns);
    mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
    mlir::populateNVVMToLLVMConversionPatterns(patterns);
    mlir::ConversionConfig config;
    config.allowPatternRollback = false;
    config.foldingMode = mlir::DialectConversionFoldingMode::Never;
    return mlir::applyPartialConversion(module, mlir::LLVMConversionTarget(*context), std::move(patterns), config)
        .succeeded();
}

} // namespace

void load_vendor_dialect(mlir::MLIRContext& context, architecture arch) {
    if (arch == architecture::nvptx) {
        mlir::registerNVVMDialectTranslation(context);
        context.getOrLoadDialect("nvvm");
    } else if (arch == architecture::amdgpu) {
        mlir::registerROCDLDialectTranslation(context);
        context.getOrLoadDialect("rocdl");
    }
}

void check_with_mlir(mlir::MLIRContext& context, const std::function<bool()>& work) {
    std::string complaint;
    const mlir::ScopedDiagnosticHandler handler(&context, [&](mlir::Diagnostic& diagnostic) {
        if (complaint.empty())
            complaint = diagnostic.str();
    });
    if (!work())
        fail("MLIR reports: ", complaint);
}

std::string mlir_text(mlir::Operation* module) {
    std::string text;
    llvm::raw_string_ostream out(text);
    module->print(out);
    return text;
}

std::unique_ptr<llvm::Module> translate(mlir::Operation* module, llvm::LLVMContext& context) {
    mlir::registerBuiltinDialectTranslation(*module->getContext());
    mlir::registerLLVMDialectTranslation(*module->getContext());
    std::unique_ptr<llvm::Module> translated;
    check_with_mlir(*module->getContext(), [&] {
        if (flatten_control_flow(module) && convert_to_llvm_dialect(module))
            translated = mlir::translateModuleToLLVMIR(module, context, "ingot", /*disableVerification=*/true);
        return translated != nullptr;
    });
    return translated;
}

} // namespace ingot::kernel
