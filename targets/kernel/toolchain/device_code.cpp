#include "targets/kernel/toolchain/device_code.hpp"

#include <ingot/error.hpp>

#include <llvm/ADT/StringExtras.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>
#include <llvm/Object/ELFObjectFile.h>

#include <algorithm>

namespace ingot::kernel {
namespace {

using llvm::StringRef;

/// The words of PTX without its comments. Each of `(),[]` is a word too.
std::vector<StringRef> words_of(StringRef text) {
    constexpr StringRef marks = "(),[]";
    std::vector<StringRef> words;
    while (!(text = text.ltrim()).empty()) {
        if (text.starts_with("//") || text.starts_with("/*")) {
            text = text.split(text.starts_with("//") ? "\n" : "*/").second;
            continue;
        }
        const std::size_t length = marks.contains(text.front()) ? 1 : text.find_first_of("(),[]/ \t\r\n", 1);
        words.push_back(text.take_front(length));
        text = text.drop_front(words.back().size());
    }
    return words;
}

entry_point describe_ptx(const std::string& code, const std::string& name) {
    const std::vector<StringRef> words = words_of(code);
    const auto target = std::ranges::find(words, ".target");
    if (words.end() - target < 2 || !target[1].starts_with("sm_") || target[1].size() < 5 ||
        !llvm::isDigit(target[1][3]))
        fail("its PTX has no line such as .target sm_80; give the text that nvcc -ptx writes");
    auto word = std::ranges::search(words, std::array<StringRef, 2>{".entry", name}).end();
    if (word == words.end())
        fail("its PTX has no .entry named '", name, "'; in C++, declare the kernel extern \"C\"");

    entry_point entry{.processor = target[1].str()};
    if (*word != "(")
        return entry;
    for (; word != words.end() && *word != ")"; ++word) {
        if (*word == ".param")
            entry.parameter_bytes.push_back(0);
        // A type is a dot, a letter and its bits. An array's length follows in brackets.
        int number = 0;
        if (entry.parameter_bytes.empty())
            continue;
        if (word->starts_with(".") && !word->substr(2).getAsInteger(10, number))
            entry.parameter_bytes.back() = number / 8;
        else if (word[-1] == "[" && !word->getAsInteger(10, number))
            entry.parameter_bytes.back() *= number;
    }
    return entry;
}

template <class T>
T checked(llvm::Expected<T> result) {
    if (!result)
        fail("its code object cannot be read: ", llvm::toString(result.takeError()));
    return std::move(*result);
}

StringRef metadata_of(const llvm::object::ELF64LEFile& file) {
    StringRef found;
    for (const auto& section : checked(file.sections())) {
        if (section.sh_type != llvm::ELF::SHT_NOTE)
            continue;
        llvm::Error problem = llvm::Error::success();
        for (const auto& note : file.notes(section, problem))
            if (note.getType() == llvm::ELF::NT_AMDGPU_METADATA)
                found = note.getDescAsStringRef(section.sh_addralign);
        if (problem)
            fail("its code object cannot be read: ", llvm::toString(std::move(problem)));
    }
    return found;
}

using llvm::msgpack::DocNode;

/// Null if `node` is no map, or has no such entry of that kind.
DocNode* field(DocNode& node, StringRef key, llvm::msgpack::Type kind) {
    if (node.isEmpty() || !node.isMap())
        return nullptr;
    const auto found = node.getMap().find(key);
    return found != node.getMap().end() && found->second.getKind() == kind ? &found->second : nullptr;
}

DocNode& required(DocNode& node, StringRef key, llvm::msgpack::Type kind) {
    DocNode* found = field(node, key, kind);
    if (found == nullptr)
        fail("the metadata of its code object lack ", key.str());
    return *found;
}

entry_point describe_code_object(const std::string& code, const std::string& name) {
    using llvm::msgpack::Type;
    if (!code.starts_with(llvm::ELF::ElfMagic))
        fail("its code object is no ELF file; give hipcc --genco also --no-gpu-bundle-output");
    const auto file = checked(llvm::object::ELF64LEFile::create(code));
    llvm::msgpack::Document metadata;
    if (file.getHeader().e_machine != llvm::ELF::EM_AMDGPU || file.getHeader().e_type != llvm::ELF::ET_DYN ||
        !metadata.readFromBlob(metadata_of(file), false))
        fail("its code object is not a linked one for an AMD GPU");

    // As in amdgcn-amd-amdhsa--gfx942:xnack-
    const StringRef target = required(metadata.getRoot(), "amdhsa.target", Type::String).getString();
    entry_point entry{.processor = target.split("--").second.split(':').first.str()};
    for (DocNode& kernel : required(metadata.getRoot(), "amdhsa.kernels", Type::Array).getArray()) {
        if (required(kernel, ".name", Type::String).getString() != name)
            continue;
        entry.most_threads = static_cast<int>(required(kernel, ".max_flat_workgroup_size", Type::UInt).getUInt());
        if (DocNode* parameters = field(kernel, ".args", Type::Array))
            for (DocNode& each : parameters->getArray())
                if (!required(each, ".value_kind", Type::String).getString().starts_with("hidden_"))
                    entry.parameter_bytes.push_back(static_cast<int>(required(each, ".size", Type::UInt).getUInt()));
        return entry;
    }
    fail("its code object has no kernel named '", name, "'; in C++, declare the kernel extern \"C\"");
}

} // namespace

entry_point describe_entry(architecture arch, const std::string& code, const std::string& name) {
    return arch == architecture::nvptx ? describe_ptx(code, name) : describe_code_object(code, name);
}

} // namespace ingot::kernel
