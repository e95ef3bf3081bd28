"""Complex numbers and Fourier transforms. All are compiled with `strict`."""

import math

import pytest
import torch

from torch_compiling import QUIET, compiled, device, exported, fresh  # noqa: F401 (fixtures)

pytestmark = QUIET


class SpectralConvolution(torch.nn.Module):
    """The layer of a Fourier neural operator."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(3, 2, 4, 3, dtype=torch.complex64))

    def forward(self, x):
        spectrum = torch.fft.rfft2(x)
        mixed = spectrum.new_zeros(len(x), 2, *spectrum.shape[2:])
        mixed[:, :, :4, :3] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, :4, :3], self.weight)
        return torch.fft.irfft2(mixed, s=x.shape[2:])


@pytest.mark.parametrize("how", ["dynamic", "freeze"])
def test_a_spectral_convolution(how, device):  # noqa: F811
    model = SpectralConvolution().to(device)
    fast, built = compiled(model, dynamic=how == "dynamic", freeze=how == "freeze")
    for dims in [(2, 3, 9, 10), (5, 3, 12, 7)][: 2 if how == "dynamic" else 1]:
        x = torch.randn(dims, device=device)
        torch.testing.assert_close(fast(x), model(x))
    assert len(built) == 1


def test_complex_inputs_and_results_keep_their_layouts_and_signs(device):  # noqa: F811
    def rotate(x, turns, conjugate, negated):
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
        turned = pairs * turns
        return torch.view_as_real(turned).flatten(-2), turns * 2j, (conjugate + 1).conj(), conjugate.imag * negated

    turns = torch.polar(torch.ones(3, 5, device=device), torch.randn(3, 5, device=device)).T
    inputs = torch.randn(2, 5, 6, device=device), turns, turns.conj(), turns.conj().imag
    torch.testing.assert_close(compiled(rotate)[0](*inputs), rotate(*inputs), check_stride=True)


def test_arithmetic_at_the_edges(device):  # noqa: F811
    def arithmetic(a, b):
        return a / b, b.abs(), b.angle(), b.sqrt(), b.log(), (a * 60).exp(), a**2 - b, a == b, b.sgn(), 1 / b

    parts = torch.tensor([0.0, -0.0, 1.0, -1.0, 1e-25, -3e30, 0.3], device=device)
    b = torch.complex(*torch.cartesian_prod(parts, parts).unbind(1))
    a = torch.tensor([[1.25 - 0.01j], [-1], [0]], device=device)
    for mine, theirs in zip(compiled(arithmetic)[0](a, b), arithmetic(a, b), strict=True):
        torch.testing.assert_close(mine, theirs, equal_nan=True, rtol=1e-5, atol=0)


@pytest.mark.parametrize("norm", ["forward", "backward", "ortho"])
def test_transforms(norm, device):  # noqa: F811
    def transforms(x):
        z = torch.fft.ifft(x, 7, dim=0, norm=norm)
        return z, torch.fft.fftn(z, norm=norm), torch.fft.hfft(z, 9, norm=norm), torch.fft.ihfft(x, norm=norm)

    x = torch.randn(5, 6, dtype=torch.float64, device=device)
    torch.testing.assert_close(compiled(transforms)[0](x), transforms(x), rtol=1e-12, atol=1e-12)


def test_an_exported_spectrogram_takes_and_gives_pairs(target):
    def filtered(x, y):
        return torch.stft(x, 16, window=torch.hann_window(16), return_complex=True) * y

    x, y = torch.randn(50), torch.polar(torch.ones(9, 1), torch.linspace(0, math.pi, 9)[:, None])
    [pairs] = exported(filtered, x, y).compile(target).run({"x": x.numpy(), "y": torch.view_as_real(y).numpy()})
    torch.testing.assert_close(torch.view_as_complex(torch.from_numpy(pairs)), filtered(x, y))


@pytest.mark.filterwarnings("ignore:Ingot leaves")
def test_a_complex_factor_that_is_given_by_position():
    z = torch.randn(4, dtype=torch.complex64)
    fast, _ = compiled(lambda z: torch.ops.aten.add.Scalar(z, 1, 2j), strict=False)
    torch.testing.assert_close(fast(z), z + 2j)
