"""The programs of `check_card`: one for each family of kernels, in the text form and in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class CardCase:
    """`body` computes from inputs named as in `shapes`, whose letters take their values from `small` or `large`."""

    shapes: dict[str, str]
    body: str
    # Given `torch.nn.functional`, and then the inputs.
    peer: Callable[..., Any]
    # These leave ragged edges, and are few enough for `ref`.
    small: dict[str, int]
    large: dict[str, int]

    def text(self, element_type: str, sizes: dict[str, int]) -> str:
        inputs = [
            f'{name} = @param "{name}" : {element_type}{[sizes[it] for it in letters]}'
            for name, letters in self.shapes.items()
        ]
        return "\n".join([*inputs, self.body])


def _convolve(functional: Any, x: Any, w: Any) -> Any:
    return functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)


_LINEAR = "t = transpose{permutation=[1, 0]}(w)  y = dot(x, t)"

CASES = {
    "linear": CardCase(
        {"x": "mk", "w": "nk"},
        _LINEAR,
        lambda functional, x, w: functional.linear(x, w),
        {"m": 150, "n": 136, "k": 200},
        {"m": 4096, "n": 4096, "k": 4096},
    ),
    "matmul": CardCase(
        {"x": "mk", "w": "kn"},
        "y = dot(x, w)",
        lambda _, x, w: x @ w,
        {"m": 150, "n": 136, "k": 200},
        {"m": 4096, "n": 4096, "k": 4096},
    ),
    "gemv": CardCase(
        {"x": "mk", "w": "nk"},
        _LINEAR,
        lambda functional, x, w: functional.linear(x, w),
        {"m": 1, "n": 264, "k": 512},
        {"m": 1, "n": 14336, "k": 4096},
    ),
    "convolution": CardCase(
        {"x": "bhhc", "w": "crrc"},
        """a = transpose{permutation=[0, 3, 1, 2]}(x)  b = transpose{permutation=[0, 3, 1, 2]}(w)
        c = convolution{padding=[1, 1]}(a, b)  y = transpose{permutation=[0, 2, 3, 1]}(c)""",
        _convolve,
        {"b": 2, "h": 9, "c": 32, "r": 3},
        {"b": 64, "h": 28, "c": 128, "r": 3},
    ),
    "attention": CardCase(
        {"q": "bhnd", "k": "bhnd", "v": "bhnd"},
        "t = transpose{permutation=[0, 1, 3, 2]}(k)  s = dot(q, t)  p = softmax{axis=3}(s)  y = dot(p, v)",
        lambda functional, q, k, v: functional.scaled_dot_product_attention(q, k, v, scale=1),
        {"b": 1, "h": 2, "n": 100, "d": 64},
        {"b": 8, "h": 16, "n": 1024, "d": 64},
    ),
    "softmax": CardCase(
        {"x": "mn"},
        "y = softmax{axis=1}(x)",
        lambda functional, x: functional.softmax(x, 1),
        {"m": 37, "n": 1001},
        {"m": 8192, "n": 4096},
    ),
    "map": CardCase(
        {"x": "mn"},
        "y = tanh(x)",
        lambda _, x: x.tanh(),
        {"m": 37, "n": 1001},
        {"m": 8192, "n": 4096},
    ),
}
