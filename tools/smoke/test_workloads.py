"""The installed PyTorch does ordinary work. `make test-build` runs this on the built wheel."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.cpp_extension import load_inline

LOOPBACK = "127.0.0.1"
PATIENCE = timedelta(minutes=5)


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))


def test_build_options_are_recorded():
    assert "BLAS_INFO=" in torch.__config__.show()


def test_training_fits_a_function():
    model = small_model()
    x = torch.randn(64, 4)
    y = x[:, :1] - 0.5 * x[:, 1:2]
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    losses = []
    for _ in range(100):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 100, losses


def test_inductor_agrees_with_eager():
    model = small_model()
    x = torch.randn(8, 4)
    results = []
    for function in (model, torch.compile(model, backend="inductor", fullgraph=True)):
        out = function(x)
        results.append((out, torch.autograd.grad(out.sum(), list(model.parameters()))))
    torch.testing.assert_close(*results)


def test_cpp_extension_builds_and_loads(tmp_path):
    # const_data_ptr is a template whose symbol GCC and newer clangs spell differently.
    source = """at::Tensor twice_plus(at::Tensor x, at::Tensor y) {
        return x * 2 + *y.const_data_ptr<float>();
    }"""
    extension = load_inline(
        "smoke", source, functions="twice_plus", extra_cflags=["-O0"], build_directory=str(tmp_path)
    )
    assert extension.twice_plus(torch.arange(3.0), torch.tensor(0.5)).tolist() == [0.5, 2.5, 4.5]


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def update_in_place(_=None):
    """If each thread of a parallel loop took the whole range, these would be applied again."""
    x = torch.arange(1 << 20, dtype=torch.float64)
    x.add_(3).mul_(2).sub_(torch.ones_like(x)).neg_()
    return x.tolist() == [-(2.0 * (n + 3) - 1) for n in range(len(x))]


def test_in_place_operations_on_several_threads(four_threads):
    assert torch.get_num_threads() == 4
    assert update_in_place()
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(update_in_place, range(3)))


def be_a_rank(rank, place):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if isinstance(place, int):
        store = dist.TCPStore(LOOPBACK, place, timeout=PATIENCE)
    else:
        store = dist.FileStore(place, 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=PATIENCE)
    total = torch.tensor([rank + 1.0])
    dist.all_reduce(total)
    assert total.item() == 3
    shards = torch.arange(16.0).view(2, 2, 4) / 16
    alone, shared = small_model(), nn.parallel.DistributedDataParallel(small_model())
    alone(shards).mean().backward()
    shared(shards[rank]).mean().backward()
    torch.testing.assert_close(*([p.grad for p in one.parameters()] for one in (shared, alone)))
    dist.barrier()
    dist.destroy_process_group()


def test_two_gloo_ranks_meet_in_a_file(tmp_path):
    torch.multiprocessing.spawn(be_a_rank, (str(tmp_path / "store"),), nprocs=2)


def test_two_gloo_ranks_meet_at_a_tcp_store():
    server = dist.TCPStore(LOOPBACK, 0, is_master=True, wait_for_workers=False, timeout=PATIENCE)
    torch.multiprocessing.spawn(be_a_rank, (server.port,), nprocs=2)
    assert server.num_keys() > 0
