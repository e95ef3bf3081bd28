"""A model that is split among processes. Each runs this file."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import BUILD, ROOT, run


def start(device, ranks, rank, tmp_path):
    environment = {"PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'test/python'}"}
    environment |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    output = run(sys.executable, __file__, device, ranks, rank, tmp_path / "meeting", env=environment, timeout=600)
    return [it for it in output.splitlines() if it.endswith(" parts")]


def test_tensor_parallelism_on_two_ranks(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda rank: start("cpu", 2, rank, tmp_path), range(2))) == [["2 parts"]] * 2


@pytest.mark.gpu
def test_collectives_of_nccl_on_one_card(tmp_path):
    assert start("cuda", 1, 0, tmp_path) == ["2 parts"]


def main(device, ranks, rank, meeting):
    import torch
    from torch.distributed import _functional_collectives as collectives
    from torch.distributed.tensor import parallel

    from torch_compiling import compiled

    library = "nccl" if device == "cuda" else "gloo"
    torch.distributed.init_process_group(library, f"file://{meeting}", rank=int(rank), world_size=int(ranks))
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, 8), torch.nn.LayerNorm(8))
    model, inputs = model.to(device), [torch.randn(5, 8, device=device) for _ in range(3)]
    expected = [model(x) for x in inputs]
    mesh = torch.distributed.init_device_mesh(device, (int(ranks),))
    if mesh.size() > 1:
        parallel.parallelize_module(model, mesh, {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()})
    else:
        # PyTorch leaves out the collectives of a mesh of one.
        model[2].register_forward_hook(lambda _, __, y: collectives.all_reduce(y, "sum", mesh))
    fast, built = compiled(model)
    torch.testing.assert_close([fast(x) for x in inputs], expected)
    torch.distributed.destroy_process_group()
    print(len(built), "parts")


if __name__ == "__main__":
    main(*sys.argv[1:])
