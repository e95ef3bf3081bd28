"""Makes PyTorch's ops on lists of GPU tensors ask for a mutable pointer to what they write, as all other ops do.

The `_foreach` ops and the fused optimisers write through constant pointers there, which leaves a copy-on-write storage
as it is. So each gets a kernel at a dispatch key that every call passes, also under `inference_mode`.
"""

import functools
from typing import Any

import torch

_KEY = torch._C.DispatchKey.BackendSelect
_LATER_KEYS = torch._C._dispatch_keyset_full_after(_KEY)


def _written_lists(op: Any) -> list[int]:
    arguments = enumerate(op._schema.arguments)
    return [i for i, it in arguments if it.is_write and isinstance(it.type, torch.ListType) and not it.kwarg_only]


def _ask_and_run(op: Any, written: list[int], keys: Any, /, *arguments: Any, **options: Any) -> Any:
    for position in written:
        for tensor in arguments[position]:
            if tensor.is_cuda and tensor.layout == torch.strided:
                tensor.data_ptr()
    return op.redispatch(keys & _LATER_KEYS, *arguments, **options)


@functools.cache
def reveal_list_writes() -> Any:
    """The kernels stay for as long as the result does. An `out` form copies into its results, which is seen anyway."""
    library = torch.library.Library("aten", "IMPL")
    for full_name in torch._C._dispatch_get_all_op_names():
        if full_name.startswith(("aten::_foreach_", "aten::_fused_", "aten::_amp_")):
            name, _, overload = full_name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, name), overload or "default")
            if written := _written_lists(op):
                library.impl(op, functools.partial(_ask_and_run, op, written), _KEY.name, with_keyset=True)
    return library
