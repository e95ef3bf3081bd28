#include "targets/kernel/toolchain/builder.hpp"

#include "targets/kernel/toolchain/translate.hpp"

#include <ingot/error.hpp>

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/BuiltinOps.h>

namespace ingot::kernel {
namespace {

namespace arith = mlir::arith;
namespace scf = mlir::scf;
namespace low = mlir::LLVM;

constexpr unsigned amdgpu_stack_address_space = 5;
constexpr unsigned shared_alignment = 128;
constexpr unsigned local_alignment = 64;

std::uint32_t bytes_of(element_type type) { return static_cast<std::uint32_t>(size_of(type)); }

/// An integer as `variable + constant`, modulo its width. A null variable is 0.
struct split_sum {
    mlir::Value variable;
    std::uint64_t constant = 0;
};

split_sum split_constant(mlir::OpBuilder& b, mlir::Value x, int depth) {
    if (auto number = x.getDefiningOp<arith::ConstantIntOp>())
        return {{}, static_cast<std::uint64_t>(number.value())};
    mlir::Operation* op = x.getDefiningOp();
    if (depth == 0 || !llvm::isa_and_present<arith::AddIOp, arith::MulIOp>(op))
        return {x};
    split_sum left = split_constant(b, op->getOperand(0), depth - 1);
    split_sum right = split_constant(b, op->getOperand(1), depth - 1);
    mlir::Value last = op->getOperand(1);
    if (!left.variable) {
        std::swap(left, right);
        last = op->getOperand(0);
    }
    if (llvm::isa<arith::AddIOp>(op)) {
        if (!right.variable)
            return {left.variable, left.constant + right.constant};
        if (left.constant == 0 && right.constant == 0)
            return {x};
        return {arith::AddIOp::create(b, x.getLoc(), left.variable, right.variable), left.constant + right.constant};
    }
    if (!left.variable)
        return {{}, left.constant * right.constant};
    if (right.variable || left.constant == 0)
        return {x};
    return {arith::MulIOp::create(b, x.getLoc(), left.variable, last), left.constant * right.constant};
}

/// A context with one architecture's dialects. Loading those takes as long as generating a small kernel, so a thread
/// keeps its last one for the next. A context never frees an attribute, so it serves only so many kernels.
class borrowed_context {
public:
    explicit borrowed_context(architecture arch) {
        if (spare().context && spare().arch == arch) {
            held_ = std::move(spare());
            return;
        }
        held_ = {std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED), arch};
        get().loadDialect<arith::ArithDialect, mlir::math::MathDialect, scf::SCFDialect, low::LLVMDialect>();
        load_vendor_dialect(get(), arch);
    }
    borrowed_context(const borrowed_context&) = delete;
    borrowed_context& operator=(const borrowed_context&) = delete;
    ~borrowed_context() {
        constexpr int most_kernels = 64;
        if (++held_.kernels < most_kernels)
            spare() = std::move(held_);
    }

    mlir::MLIRContext& get() const { return *held_.context; }

private:
    struct loaded {
        std::unique_ptr<mlir::MLIRContext> context;
        architecture arch = architecture::host;
        int kernels = 0;
    };
    static loaded& spare() {
        thread_local loaded kept;
        return kept;
    }

    loaded held_;
};

} // namespace

struct builder::impl {
    function& owner;
    architecture arch;
    borrowed_context borrowed{arch};
    mlir::MLIRContext& context = borrowed.get();
    mlir::OpBuilder b{&context};
    mlir::Location where = b.getUnknownLoc();
    mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(where);
    low::LLVMFuncOp kernel;
    mlir::Block* entry = nullptr;
    std::vector<mlir::DictionaryAttr> parameter_attributes;
    llvm::DenseMap<mlir::Attribute, mlir::Value> constants;
    llvm::StringMap<mlir::DictionaryAttr> parsed_attributes;
    low::GlobalOp shared_memory;

    impl(function& f, architecture target) : owner(f), arch(target) {}

    static mlir::Type with_lanes(mlir::Type element, int lanes) {
        return lanes == 1 ? element : mlir::VectorType::get({lanes}, element);
    }

    mlir::Type held_type(value_type type) {
        if (type.element == float_type)
            return with_lanes(b.getF32Type(), type.lanes);
        if (type.element == double_type)
            return with_lanes(b.getF64Type(), type.lanes);
        return with_lanes(b.getIntegerType(type.element == bool_type ? 1 : 8 * bytes_of(type.element)), type.lanes);
    }

    /// The type as conversions and intrinsics know it.
    mlir::Type true_type(value_type type) {
        if (type.element == half_type)
            return with_lanes(b.getF16Type(), type.lanes);
        if (type.element == bf16_type)
            return with_lanes(b.getBF16Type(), type.lanes);
        return held_type(type);
    }

    mlir::Value retyped(mlir::Value x, mlir::Type type) {
        return x.getType() == type ? x : low::BitcastOp::create(b, where, type, x).getResult();
    }

    mlir::Type pointer_type(unsigned address_space) { return low::LLVMPointerType::get(&context, address_space); }

    bool is_visible(void* handle) const {
        return mlir::Value::getFromOpaquePointer(handle).getParentRegion()->isAncestor(b.getBlock()->getParent());
    }

    template <class Held>
    mlir::Value use(const Held& x) const {
        if (x.handle() == nullptr)
            fail("kernel ", owner.name(), " uses a value or buffer that was never defined");
        if (!is_visible(x.handle()))
            fail("kernel ", owner.name(), " uses a value outside the loop, branch or kernel that made it");
        return mlir::Value::getFromOpaquePointer(x.handle());
    }

    llvm::SmallVector<mlir::Value> use_all(llvm::ArrayRef<value> all) const {
        llvm::SmallVector<mlir::Value> used;
        for (const value& x : all)
            used.push_back(use(x));
        return used;
    }

    value wrap(mlir::Value x, value_type type) { return {owner, x.getAsOpaquePointer(), type.element, type.lanes}; }

    values wrap_like(mlir::ValueRange all, const values& models) {
        values wrapped;
        for (std::size_t i = 0; i < models.size(); ++i)
            wrapped.push_back(wrap(all[i], type_of(models[i])));
        return wrapped;
    }

    llvm::SmallVector<mlir::Value> true_operands(const std::vector<intrinsic_operand>& operands) {
        llvm::SmallVector<mlir::Value> used;
        for (const intrinsic_operand& x : operands)
            used.push_back(x.held.defined() ? retyped(use(x.held), true_type(type_of(x.held))) : use(x.address));
        return used;
    }

    /// None, one, or a struct of several.
    llvm::SmallVector<mlir::Type> packed_types(const std::vector<value_type>& results) {
        llvm::SmallVector<mlir::Type> types;
        for (const value_type& type : results)
            types.push_back(true_type(type));
        if (types.size() > 1)
            types = {low::LLVMStructType::getLiteral(&context, types)};
        return types;
    }

    values unpack(mlir::Operation* op, const std::vector<value_type>& results) {
        values fields;
        for (const value_type& type : results) {
            mlir::Value field = op->getResult(0);
            const std::array position = {std::ssize(fields)};
            if (results.size() > 1)
                field = low::ExtractValueOp::create(b, where, field, llvm::ArrayRef<std::int64_t>(position));
            fields.push_back(wrap(retyped(field, held_type(type)), type));
        }
        return fields;
    }

    mlir::Operation* create_verified(const std::string& name, const std::string& attributes, mlir::TypeRange results,
                                     const std::vector<intrinsic_operand>& operands) {
        mlir::OperationState state(where, name, true_operands(operands), results);
        if (!state.name.isRegistered())
            fail("kernel ", owner.name(), " uses ", name, ", which ", owner.target().processor, " does not have");
        mlir::Operation* op = nullptr;
        check_with_mlir(context, [&] {
            mlir::DictionaryAttr& parsed = parsed_attributes[attributes];
            if (!parsed)
                parsed =
                    llvm::cast_if_present<mlir::DictionaryAttr>(mlir::parseAttribute("{" + attributes + "}", &context));
            if (!parsed)
                return false;
            state.addAttributes(parsed.getValue());
            op = b.create(state);
            return op->getName().verifyInvariants(op).succeeded();
        });
        return op;
    }

    mlir::Value add_parameter(mlir::Type type, llvm::ArrayRef<mlir::NamedAttribute> attributes) {
        parameter_attributes.push_back(b.getDictionaryAttr(attributes));
        return entry->addArgument(type, where);
    }

    mlir::Value step(mlir::Type result, mlir::Value base, element_type element, mlir::Value count) {
        return low::GEPOp::create(b, where, result, b.getIntegerType(8 * bytes_of(element)), base,
                                  mlir::ValueRange{count});
    }

    mlir::Value lane_addresses(const buffer& base, const value& offsets) {
        const mlir::Value pointer = use(base);
        return step(with_lanes(pointer.getType(), offsets.lanes()), pointer, base.type(), use(offsets));
    }

    /// Fills a block with what `body` emits, and yields its results.
    values fill(mlir::Block* block, const std::function<values()>& body) {
        const mlir::OpBuilder::InsertionGuard guard(b);
        block->clear();
        b.setInsertionPointToEnd(block);
        values results = body();
        scf::YieldOp::create(b, where, use_all(results));
        return results;
    }
};

builder::builder(function& owner, const machine& target, const std::string& name)
    : impl_(std::make_unique<impl>(owner, target.arch)) {
    impl& s = *impl_;
    s.b.setInsertionPointToEnd(s.module->getBody());
    s.kernel =
        low::LLVMFuncOp::create(s.b, s.where, name, low::LLVMFunctionType::get(low::LLVMVoidType::get(&s.context), {}));
    s.entry = s.b.createBlock(&s.kernel.getBody());
}

builder::~builder() = default;

buffer builder::buffer_parameter(element_type type, bool written) {
    impl& s = *impl_;
    std::vector<mlir::NamedAttribute> attributes = {s.b.getNamedAttr("llvm.noalias", s.b.getUnitAttr())};
    if (!written)
        attributes.push_back(s.b.getNamedAttr("llvm.readonly", s.b.getUnitAttr()));
    const mlir::Type pointer = s.pointer_type(s.arch == architecture::host ? 0 : global_address_space);
    return {s.owner, s.add_parameter(pointer, attributes).getAsOpaquePointer(), type, memory_space::global};
}

value builder::integer_parameter() {
    impl& s = *impl_;
    return s.wrap(s.add_parameter(s.b.getI64Type(), {}), {int64_type});
}

buffer builder::tensor_map_parameter(element_type type) {
    impl& s = *impl_;
    return {s.owner, s.add_parameter(s.pointer_type(0), {}).getAsOpaquePointer(), type, memory_space::global};
}

buffer builder::shared(element_type type, std::int64_t byte_offset, int alignment) {
    impl& s = *impl_;
    const mlir::OpBuilder::InsertionGuard guard(s.b);
    if (!s.shared_memory) {
        // An external array of no length is the memory whose size the launch gives.
        s.b.setInsertionPoint(s.kernel);
        s.shared_memory = low::GlobalOp::create(s.b, s.where, low::LLVMArrayType::get(s.b.getI8Type(), 0), false,
                                                low::Linkage::External, s.owner.name() + "_shared", mlir::Attribute(),
                                                shared_alignment, shared_address_space);
    }
    s.shared_memory.setAlignment(std::max<std::uint64_t>(s.shared_memory.getAlignment().value_or(1), alignment));
    s.b.setInsertionPointToStart(s.entry);
    const mlir::Value base = low::AddressOfOp::create(s.b, s.where, s.shared_memory);
    const mlir::Value bytes = arith::ConstantIntOp::create(s.b, s.where, byte_offset, 32);
    return {s.owner, s.step(base.getType(), base, int8_type, bytes).getAsOpaquePointer(), type, memory_space::shared};
}

buffer builder::local(element_type type, std::int64_t bytes) {
    impl& s = *impl_;
    const mlir::OpBuilder::InsertionGuard guard(s.b);
    s.b.setInsertionPointToStart(s.entry);
    const mlir::Type pointer = s.pointer_type(s.arch == architecture::amdgpu ? amdgpu_stack_address_space : 0);
    const mlir::Value count = arith::ConstantIntOp::create(s.b, s.where, bytes, 32);
    const mlir::Value memory = low::AllocaOp::create(s.b, s.where, pointer, s.b.getI8Type(), count, local_alignment);
    return {s.owner, memory.getAsOpaquePointer(), type, memory_space::local};
}

buffer builder::table(const std::string& name, std::string_view bytes) {
    impl& s = *impl_;
    const mlir::OpBuilder::InsertionGuard guard(s.b);
    auto held = s.module->lookupSymbol<low::GlobalOp>(name);
    if (!held) {
        s.b.setInsertionPoint(s.kernel);
        held = low::GlobalOp::create(s.b, s.where, low::LLVMArrayType::get(s.b.getI8Type(), bytes.size()), true,
                                     low::Linkage::Private, name, s.b.getStringAttr(bytes), local_alignment);
    }
    s.b.setInsertionPointToStart(s.entry);
    const mlir::Value memory = low::AddressOfOp::create(s.b, s.where, held);
    return {s.owner, memory.getAsOpaquePointer(), uint8_type, memory_space::global};
}

value builder::constant(value_type type, const std::vector<std::int64_t>& bits) {
    impl& s = *impl_;
    const mlir::Type element = s.held_type({type.element});
    llvm::SmallVector<mlir::Attribute> lanes;
    for (const std::int64_t lane : bits) {
        const llvm::APInt pattern = llvm::APInt(64, lane).trunc(element.getIntOrFloatBitWidth());
        if (auto real = llvm::dyn_cast<mlir::FloatType>(element))
            lanes.push_back(s.b.getFloatAttr(element, llvm::APFloat(real.getFloatSemantics(), pattern)));
        else
            lanes.push_back(s.b.getIntegerAttr(element, pattern));
    }
    mlir::Attribute whole = lanes.front();
    if (type.lanes > 1)
        whole = mlir::DenseElementsAttr::get(llvm::cast<mlir::ShapedType>(s.held_type(type)),
                                             llvm::ArrayRef<mlir::Attribute>(lanes));
    mlir::Value& made = s.constants[whole];
    if (!made) {
        const mlir::OpBuilder::InsertionGuard guard(s.b);
        s.b.setInsertionPointToStart(s.entry);
        made = arith::ConstantOp::create(s.b, s.where, llvm::cast<mlir::TypedAttr>(whole));
    }
    return s.wrap(made, type);
}

value builder::poison(value_type type) { return operation("llvm.mlir.poison", type, {}); }

value builder::operation(std::string_view name, value_type result, std::initializer_list<value> operands) {
    impl& s = *impl_;
    mlir::OperationState state(s.where, llvm::StringRef(name));
    state.addOperands(s.use_all(operands));
    state.addTypes(s.held_type(result));
    mlir::Operation* op = s.b.create(state);
    // Putting -0 before +0 would double the cost of these on x86 and AMD.
    if (llvm::isa<arith::MinimumFOp, arith::MaximumFOp>(op))
        op->setAttr("fastmath", arith::FastMathFlagsAttr::get(&s.context, arith::FastMathFlags::nsz));
    return s.wrap(op->getResult(0), result);
}

values builder::operation(const std::string& name, const std::string& attributes,
                          const std::vector<value_type>& results, const std::vector<intrinsic_operand>& operands) {
    impl& s = *impl_;
    return s.unpack(s.create_verified(name, attributes, s.packed_types(results), operands), results);
}

buffer builder::address(const std::string& name, const std::vector<intrinsic_operand>& operands, unsigned address_space,
                        const buffer& model) {
    impl& s = *impl_;
    const mlir::Value pointer = s.create_verified(name, "", s.pointer_type(address_space), operands)->getResult(0);
    return {s.owner, pointer.getAsOpaquePointer(), model.type(), model.space()};
}

value builder::compare(std::string_view predicate, const value& a, const value& b) {
    impl& s = *impl_;
    const value_type result{bool_type, a.lanes()};
    if (is_float(a.type())) {
        const auto code = arith::symbolizeCmpFPredicate(predicate).value_or(arith::CmpFPredicate::AlwaysFalse);
        return s.wrap(arith::CmpFOp::create(s.b, s.where, code, s.use(a), s.use(b)), result);
    }
    const auto code = arith::symbolizeCmpIPredicate(predicate).value_or(arith::CmpIPredicate::eq);
    return s.wrap(arith::CmpIOp::create(s.b, s.where, code, s.use(a), s.use(b)), result);
}

value builder::convert_narrow(const value& x, element_type type) {
    impl& s = *impl_;
    const value_type result{type, x.lanes()};
    mlir::OperationState state(s.where, type == float_type ? "arith.extf" : "arith.truncf");
    state.addOperands(s.retyped(s.use(x), s.true_type(type_of(x))));
    state.addTypes(s.true_type(result));
    return s.wrap(s.retyped(s.b.create(state)->getResult(0), s.held_type(result)), result);
}

value builder::shuffle(const value& a, const value& b, const std::vector<int>& picks) {
    impl& s = *impl_;
    return s.wrap(low::ShuffleVectorOp::create(s.b, s.where, s.use(a), s.use(b), llvm::ArrayRef<std::int32_t>(picks)),
                  {a.type(), static_cast<int>(picks.size())});
}

values builder::call(const std::string& callee, const std::optional<std::string>& constraints,
                     const std::vector<value_type>& results, const std::vector<intrinsic_operand>& operands) {
    impl& s = *impl_;
    const llvm::SmallVector<mlir::Value> arguments = s.true_operands(operands);
    const llvm::SmallVector<mlir::Type> types = s.packed_types(results);
    mlir::Operation* call = nullptr;
    if (constraints)
        call = low::InlineAsmOp::create(s.b, s.where, mlir::TypeRange(types), mlir::ValueRange(arguments), callee,
                                        *constraints, /*has_side_effects=*/true, /*is_align_stack=*/false,
                                        low::tailcallkind::TailCallKind::None, {}, {});
    else
        call = low::CallIntrinsicOp::create(s.b, s.where, mlir::TypeRange(types), s.b.getStringAttr(callee),
                                            mlir::ValueRange(arguments), low::FastmathFlagsAttr());
    return s.unpack(call, results);
}

std::pair<buffer, std::int64_t> builder::split_offset(const buffer& address) const {
    auto step = impl_->use(address).getDefiningOp<low::GEPOp>();
    auto count = step ? step.getDynamicIndices().front().getDefiningOp<arith::ConstantIntOp>() : nullptr;
    if (!count)
        return {address, 0};
    return {{impl_->owner, step.getBase().getAsOpaquePointer(), address.type(), address.space()},
            count.value() * step.getElemType().getIntOrFloatBitWidth() / 8};
}

buffer builder::offset(const buffer& base, const value& elements) {
    impl& s = *impl_;
    mlir::Value pointer = s.use(base);
    mlir::Value count = s.use(elements);
    if (auto widened = count.getDefiningOp<arith::ExtSIOp>(); widened && widened.getIn().getType().isInteger(32))
        count = widened.getIn();

    // Sums may wrap, so LLVM cannot move a constant out of one that is then sign-extended. Doing it here lets unrolled
    // accesses share one address register. What remains of an offset within its limits still fits in 32 bits.
    constexpr int depth = 10;
    split_sum sum = split_constant(s.b, count, depth);
    if (const auto moved = static_cast<std::int64_t>(sum.constant); moved >= (1 << 30) || moved <= -(1 << 24))
        sum = {count};
    if (sum.variable)
        pointer = s.step(pointer.getType(), pointer, base.type(), sum.variable);
    if (sum.constant != 0)
        pointer = s.step(pointer.getType(), pointer, base.type(),
                         s.use(constant({int32_type}, {static_cast<std::int64_t>(sum.constant)})));
    return {s.owner, pointer.getAsOpaquePointer(), base.type(), base.space()};
}

value builder::load(const buffer& from, int lanes, int alignment, const value& mask) {
    impl& s = *impl_;
    const value_type type{from.type(), lanes};
    const auto bytes = static_cast<std::uint32_t>(alignment);
    if (!mask.defined())
        return s.wrap(low::LoadOp::create(s.b, s.where, s.held_type(type), s.use(from), bytes), type);
    return s.wrap(low::MaskedLoadOp::create(s.b, s.where, s.held_type(type), s.use(from), s.use(mask),
                                            s.use(constant(type, {0})), bytes),
                  type);
}

void builder::store(const buffer& to, const value& x, int alignment, const value& mask) {
    impl& s = *impl_;
    const auto bytes = static_cast<std::uint32_t>(alignment);
    if (mask.defined())
        low::MaskedStoreOp::create(s.b, s.where, s.use(x), s.use(to), s.use(mask), bytes);
    else
        low::StoreOp::create(s.b, s.where, s.use(x), s.use(to), bytes);
}

value builder::gather(const buffer& from, const value& offsets, const value& mask) {
    impl& s = *impl_;
    const value_type type{from.type(), offsets.lanes()};
    const mlir::Value zeros = s.use(constant(type, {0}));
    return s.wrap(low::masked_gather::create(s.b, s.where, s.held_type(type), s.lane_addresses(from, offsets),
                                             s.use(mask), mlir::ValueRange{zeros}, bytes_of(from.type())),
                  type);
}

void builder::scatter(const buffer& to, const value& offsets, const value& x, const value& mask) {
    impl& s = *impl_;
    low::masked_scatter::create(s.b, s.where, s.use(x), s.lane_addresses(to, offsets), s.use(mask),
                                bytes_of(to.type()));
}

void builder::atomic(const buffer& to, const value& x, bool takes_larger) {
    impl& s = *impl_;
    const bool is_amd = to.owner().target().arch == architecture::amdgpu;
    low::AtomicRMWOp::create(s.b, s.where, takes_larger ? low::AtomicBinOp::umax : low::AtomicBinOp::add, s.use(to),
                             s.use(x), low::AtomicOrdering::monotonic, is_amd ? "agent" : "device");
}

void builder::fence(ordering order, fence_scope among) {
    const auto kind = order == ordering::acquire ? low::AtomicOrdering::acquire : low::AtomicOrdering::release;
    low::FenceOp::create(impl_->b, impl_->where, kind, among == fence_scope::warp ? "wavefront" : "workgroup");
}

values builder::loop(const value& begin, const value& end, const value& step, const values& carried,
                     const std::function<values(const value&, const values&)>& body) {
    impl& s = *impl_;
    auto op = scf::ForOp::create(s.b, s.where, s.use(begin), s.use(end), s.use(step), s.use_all(carried), nullptr,
                                 !is_signed(begin.type()));
    s.fill(op.getBody(), [&] {
        return body(s.wrap(op.getInductionVar(), type_of(begin)), s.wrap_like(op.getRegionIterArgs(), carried));
    });
    return s.wrap_like(op.getResults(), carried);
}

values builder::loop_while(const values& carried, const std::function<value(const values&)>& condition,
                           const std::function<values(const values&)>& body) {
    impl& s = *impl_;
    const auto first = s.use_all(carried);
    auto op = scf::WhileOp::create(s.b, s.where, mlir::TypeRange(mlir::ValueRange(first)), first, nullptr, nullptr);
    {
        const mlir::OpBuilder::InsertionGuard guard(s.b);
        s.b.setInsertionPointToEnd(op.getBeforeBody());
        const value goes_on = condition(s.wrap_like(op.getBeforeArguments(), carried));
        scf::ConditionOp::create(s.b, s.where, s.use(goes_on), op.getBeforeArguments());
    }
    s.fill(op.getAfterBody(), [&] { return body(s.wrap_like(op.getAfterArguments(), carried)); });
    return s.wrap_like(op.getResults(), carried);
}

values builder::branch(const value& condition, const std::function<values()>& if_true,
                       const std::function<values()>& if_false) {
    impl& s = *impl_;
    // The types of the results are known only once a side has been built.
    auto draft = scf::IfOp::create(s.b, s.where, mlir::TypeRange(), s.use(condition), true, true);
    const values models = s.fill(draft.thenBlock(), if_true);
    s.fill(draft.elseBlock(), if_false);
    auto op = scf::IfOp::create(s.b, s.where, mlir::TypeRange(draft.thenYield().getOperands()), draft.getCondition(),
                                false, false);
    op.getThenRegion().takeBody(draft.getThenRegion());
    op.getElseRegion().takeBody(draft.getElseRegion());
    draft.erase();
    return s.wrap_like(op.getResults(), models);
}

bool builder::is_visible(const value& x) const { return x.defined() && impl_->is_visible(x.handle()); }

mlir::Operation* builder::finish() {
    impl& s = *impl_;
    if (s.entry == nullptr)
        fail("kernel ", s.owner.name(), " has been compiled already");
    low::ReturnOp::create(s.b, s.where, mlir::ValueRange());
    s.kernel.setFunctionType(
        low::LLVMFunctionType::get(low::LLVMVoidType::get(&s.context), llvm::to_vector(s.entry->getArgumentTypes())));
    s.kernel.setAllArgAttrs(llvm::ArrayRef<mlir::DictionaryAttr>(s.parameter_attributes));
    s.entry = nullptr;
    return s.module->getOperation();
}

} // namespace ingot::kernel
