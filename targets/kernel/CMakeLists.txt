ingot_part(kernel IN ingot OPTIMIZE 1 USES base UNOPTIMIZED byte*.cpp convert.cpp fp8*.cpp math*.cpp overlap.cpp pairs.cpp)

find_package(LLVM 22.1 REQUIRED CONFIG HINTS ${CMAKE_PREFIX_PATH} /usr/lib/llvm-22)
# From conda-forge, tools/setup puts MLIR in a prefix of its own.
find_package(MLIR REQUIRED CONFIG HINTS ${LLVM_INSTALL_PREFIX}/opt/mlir ${LLVM_INSTALL_PREFIX})
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_INSTALL_PREFIX})
target_include_directories(ingot_kernel_part SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})

# The archives of some imported libraries and of all that they need. Linking the imported targets themselves would
# bring in the shared libLLVM.
function(ingot_archives result)
  set(pending ${ARGN})
  while(NOT pending STREQUAL "")
    list(POP_FRONT pending library)
    if(TARGET ${library} AND NOT library IN_LIST seen)
      list(APPEND seen ${library})
      get_target_property(type ${library} TYPE)
      if(type STREQUAL STATIC_LIBRARY)
        get_target_property(file ${library} LOCATION)
        get_target_property(needs ${library} INTERFACE_LINK_LIBRARIES)
        list(APPEND archives ${file})
        list(APPEND pending ${needs})
      endif()
    endif()
  endwhile()
  set(${result} ${archives} PARENT_SCOPE)
endfunction()

set(libraries lldELF LLVMDTLTO LLVMLTO LLVMOption LLVMPasses
  MLIRArithToLLVM MLIRControlFlowToLLVM MLIRMathToLLVM MLIRSCFToControlFlow
  MLIRAsmParser MLIRNVVMToLLVM MLIRNVVMToLLVMIRTranslation MLIRROCDLToLLVMIRTranslation
  MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation LLVMFrontendOpenMP)
foreach(backend IN LISTS LLVM_TARGETS_TO_BUILD)
  if(backend MATCHES "^(NVPTX|AMDGPU|${LLVM_NATIVE_ARCH})$")
    list(APPEND libraries LLVM${backend}CodeGen LLVM${backend}AsmParser)
  else()
    # lld registers every backend that LLVM was built with. Those that Ingot does not use stay out of the library.
    foreach(entry TargetInfo Target TargetMC AsmPrinter AsmParser)
      target_link_options(ingot PRIVATE LINKER:--defsym=LLVMInitialize${backend}${entry}=ingot_absent_backend)
    endforeach()
  endif()
endforeach()
ingot_archives(archives ${libraries})
target_link_libraries(ingot PRIVATE ${archives} z zstd ${CMAKE_DL_LIBS})
target_link_options(ingot PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/toolchain/hidden_symbols.map)
# LLVM leaves the process's signals alone, and lld writes to memory; see toolchain/link.cpp.
target_link_options(ingot PRIVATE
  LINKER:--wrap=sigaction LINKER:--wrap=_ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj)
