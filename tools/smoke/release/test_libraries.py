"""A release from the archive has its vector kernels and libraries, and they compute correctly."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
from torch.nn import functional

CPU_FLAGS = set(re.search(r"(?m)^flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[1].split())
NEEDS = {
    "DEFAULT": set(),
    "AVX2": {"avx2", "fma"},
    "AVX512": {"avx512vl", "avx512bw", "avx512dq", "fma"},
}
KERNELS = """
import numpy, torch
x = torch.linspace(-4, 4, 100_003)
exact = x.double().numpy()
powers = numpy.exp(exact)
pairs = [
    (x.sigmoid(), powers / (1 + powers)),
    (x.sin() * x + 1, numpy.sin(exact) * exact + 1),
    (x.abs().sum(), numpy.abs(exact).sum()),
    (x.log_softmax(0), exact - numpy.log(powers.sum())),
]
for got, wanted in pairs:
    numpy.testing.assert_allclose(got.numpy(), wanted, rtol=1e-5, atol=1e-5)
print(torch.backends.cpu.get_cpu_capability())
"""


def capability_that_computes(**variables):
    env = {name: value for name, value in os.environ.items() if name != "ATEN_CPU_CAPABILITY"}
    printed = subprocess.check_output([sys.executable, "-c", KERNELS], env=env | variables)
    return printed.decode().strip().replace("NO AVX", "DEFAULT")


def built_with(option):
    if not re.search(rf"\b{option}=(1|ON)\b", torch.__config__.show()):
        assert option in os.environ or "BLAS" in os.environ, f"{option} was lost in the build"
        pytest.skip(f"a variable turned {option} off")


def test_the_widest_kernels_that_the_processor_has_are_chosen():
    assert capability_that_computes() == [name for name in NEEDS if NEEDS[name] <= CPU_FLAGS][-1]


@pytest.mark.parametrize("name", NEEDS)
def test_each_set_of_kernels_computes(name):
    if not NEEDS[name] <= CPU_FLAGS:
        pytest.skip(f"this processor cannot run {name}")
    assert capability_that_computes(ATEN_CPU_CAPABILITY=name.lower()) == name


@pytest.mark.parametrize("name", ["AVX2", "AVX512"])
def test_each_set_of_kernels_is_in_the_wheel(name):
    library = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    assert re.search(rf"DispatchStub\S*sigmoid_stub\S*{len(name)}{name}E", symbols)


def test_mkl_does_matrices_and_transforms():
    built_with("USE_MKL")
    a = torch.randn(300, 300, dtype=torch.float64, generator=torch.manual_seed(0))
    for ours, numpys in [
        (a @ a, a.numpy() @ a.numpy()),
        (torch.linalg.svdvals(a), numpy.linalg.svd(a.numpy(), compute_uv=False)),
        (torch.fft.rfft(a), numpy.fft.rfft(a.numpy())),
        (a.relu().to_sparse_csr() @ a, a.relu().numpy() @ a.numpy()),
    ]:
        numpy.testing.assert_allclose(ours.numpy(), numpys, atol=1e-9)


def test_onednn_convolves_and_the_profiler_sees_it():
    built_with("USE_MKLDNN")
    torch.manual_seed(0)

    def with_gradients(*inputs):
        out = functional.conv2d(*(one.requires_grad_() for one in inputs), padding=1)
        return [one.float() for one in (out, *torch.autograd.grad(out.sin().mean(), inputs))]

    inputs = torch.randn(4, 16, 20, 20), torch.randn(8, 16, 3, 3) / 12
    exact = with_gradients(*(one.double() for one in inputs))  # oneDNN has no float64.
    with torch.profiler.profile() as profile:
        torch.testing.assert_close(with_gradients(*inputs), exact)
    assert "aten::mkldnn_convolution" in {event.name for event in profile.events()}


@pytest.mark.parametrize(
    "engine, option", [("onednn", "USE_MKLDNN"), ("qnnpack", "USE_PYTORCH_QNNPACK")]
)
def test_a_quantised_layer_is_close_to_the_float_one(engine, option, monkeypatch):
    if os.environ.get(option):
        pytest.skip(f"{option} was set by hand")
    monkeypatch.setattr(torch.backends.quantized, "engine", engine)
    torch.manual_seed(0)
    model, x = torch.nn.Sequential(torch.nn.Linear(64, 32)), torch.randn(8, 64)
    quantised = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})
    assert quantised[0].weight().dtype == torch.qint8
    torch.testing.assert_close(quantised(x), model(x), atol=0.05, rtol=0)


def test_every_library_shares_one_openmp_runtime():
    functional.conv2d(torch.ones(4, 16, 20, 20), torch.ones(8, 16, 3, 3))
    torch.ones(500, 500) @ torch.ones(500, 500)
    runtimes = re.findall(r"/(lib[gi]?omp5?)\b[^/]*$", Path("/proc/self/maps").read_text(), re.M)
    assert set(runtimes) == {"libomp"}
