"""A model that is split among processes. Each runs this file."""

import sys
from concurrent.futures import ThreadPoolExecutor

from programs import BUILD, ROOT, run


def test_tensor_parallelism_on_two_ranks(tmp_path):
    environment = {"PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'test/python'}", "GLOO_SOCKET_IFNAME": "lo"}

    def start(rank):
        return run(sys.executable, __file__, rank, tmp_path / "meeting", env=environment, timeout=600)

    with ThreadPoolExecutor(2) as pool:
        assert [it.splitlines()[-1] for it in pool.map(start, range(2))] == ["2 parts"] * 2


def main(rank, meeting):
    import torch
    from torch.distributed.tensor import parallel

    from torch_compiling import compiled

    torch.distributed.init_process_group("gloo", init_method=f"file://{meeting}", rank=int(rank), world_size=2)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.GELU(), torch.nn.Linear(32, 8), torch.nn.LayerNorm(8))
    inputs = [torch.randn(5, 8) for _ in range(3)]
    expected = [model(x) for x in inputs]
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    parallel.parallelize_module(model, torch.distributed.init_device_mesh("cpu", (2,)), plan)
    fast, built = compiled(model)
    torch.testing.assert_close([fast(x) for x in inputs], expected)
    torch.distributed.destroy_process_group()
    print(len(built), "parts")


if __name__ == "__main__":
    main(*sys.argv[1:])
