"""Sets up the models of transformers as those who tune PyTorch for speed do."""

from typing import Any

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward


def use_fused_attention(has_padding: bool) -> None:
    """Under tracing or capture, transformers spells out every mask, as a view with a stride of 0 where it can.

    With that, PyTorch falls to its unfused float32 attention, and with any mask it loses Flash attention. So a mask
    that pads nothing goes, which leaves causality to the kernel, and any other is made contiguous, as is T5's bias.
    """

    def attend(module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any) -> Any:
        if attention_mask is not None:
            is_needed = has_padding or attention_mask.is_floating_point()
            attention_mask = attention_mask.contiguous() if is_needed else None
        if options.get("position_bias") is not None:
            options["position_bias"] = options["position_bias"].contiguous()
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)

    transformers.AttentionInterface.register("sdpa", attend)


class RowsInUse(transformers.DynamicCache):  # type: ignore[misc]
    """A cache whose `tensors`, the keys and values of each layer in turn, end in the row for one new token."""

    def __init__(self, tensors: list[Any]) -> None:
        super().__init__()
        self._tensors = tensors
        self._row = torch.tensor([tensors[0].shape[2] - 1], device=tensors[0].device)
        for tensor in tensors:
            torch._dynamo.mark_static_address(tensor)

    def update(self, key: Any, value: Any, layer: int, *_: Any, **__: Any) -> tuple[Any, Any]:
        keys, values = self._tensors[2 * layer : 2 * layer + 2]
        return keys.index_copy_(2, self._row, key), values.index_copy_(2, self._row, value)
