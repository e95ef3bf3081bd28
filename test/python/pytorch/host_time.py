"""The host's time in a call through torch.compile with no option, on one core, for tensors too small to count.

The floor is a back end that computes nothing: what TorchDynamo's guards and wrappers take.
"""

import timeit

import torch

import ingot.torch_backend


def microseconds(function, x):
    function(x)
    return min(timeit.repeat(lambda: function(x), number=50, repeat=30)) / 50 * 1e6


def measure(layers):
    model, x = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(layers))), torch.randn(2, 4)
    expected, built = model(x), []
    fast = torch.compile(model, backend="ingot", options={"on_compile": lambda _, exe: built.append(exe)})
    torch.testing.assert_close(fast(x), expected)
    whole = microseconds(fast, x)
    torch._dynamo.reset()
    floor = microseconds(torch.compile(model, backend=lambda *_: lambda *_: (expected,)), x)
    torch._dynamo.reset()
    print(
        f"{2 * layers} weights, {len(built[0].kernels)} kernels: {whole:.1f} us, of which {floor:.1f} are the floor; "
        f"eager {microseconds(model, x):.1f}"
    )


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    ingot.set_threads(1)
    for count in 1, 100:
        measure(count)
