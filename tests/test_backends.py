"""A backend works, or says why not."""

import logging
import subprocess
import sys

import pytest
import torch

from s4kit import S4Block, use_backend
from s4kit.ops import BackendError, backends, cauchy, extension, keops

NO_GPU = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


@pytest.fixture(autouse=True)
def forgetful(monkeypatch):
    """Each test probes afresh, and leaves no verdict behind."""
    monkeypatch.setattr(backends._Choice, "default", "auto")
    remembered = backends._resolve, backends._fastest, backends._diagnose, extension.cpu_kernels
    for function in remembered:
        function.cache_clear()
    yield
    for function in remembered:
        function.cache_clear()


@pytest.fixture
def no_extension(monkeypatch):
    monkeypatch.setitem(sys.modules, f"s4kit.ops._cpu_{extension.instruction_set()}", None)


@pytest.fixture
def broken_keops(monkeypatch):
    def fail_to_compile(*args, **kwargs):
        raise RuntimeError("Error compiling formula")

    monkeypatch.setattr(keops, "_reduction", lambda: fail_to_compile)


def run():
    return S4Block(2, d_state=4, l_max=6)(torch.randn(1, 6, 2))


def test_auto_logs_its_choice_once(caplog):
    with caplog.at_level(logging.INFO, "s4kit"):
        run(), run()
    assert [message.strip() for message in caplog.messages] == ["Using the cpu backend on cpu."]


@pytest.mark.usefixtures("no_extension")
def test_auto_falls_back_to_keops():
    assert backends.resolve_backend("cpu") == "keops"


@pytest.mark.usefixtures("no_extension", "broken_keops")
def test_auto_warns_with_the_causes_when_it_ends_on_slow():
    with pytest.warns(UserWarning, match=r"slow backend.*C\+\+ compiler.*Error compiling formula"):
        assert run().isfinite().all()


@pytest.mark.usefixtures("no_extension", "broken_keops")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cpu", r"install a C\+\+ compiler"),
        ("keops", "Error compiling formula"),
        pytest.param("cuda", "no GPU was found", marks=NO_GPU),
    ],
)
def test_a_named_backend_fails_with_the_cause(name, cause):
    with use_backend(name), pytest.raises(BackendError, match=cause):
        run()


@pytest.mark.parametrize("fault", [1.5, torch.nan])
def test_a_backend_that_runs_but_is_wrong_is_not_trusted(monkeypatch, fault):
    kernels = extension.cpu_kernels()
    backward = kernels.long_conv_backward

    def spoiled(*args):
        backward(*args)
        args[-1].mul_(fault)

    monkeypatch.setattr(kernels, "long_conv_backward", spoiled)
    with use_backend("cpu"), pytest.raises(BackendError, match="results are off"):
        run()


def test_the_first_call_may_come_in_any_mode():
    with torch.inference_mode(), torch.autocast("cpu"):
        assert backends.resolve_backend("cpu") == "cpu"


def test_choices_nest_and_are_checked():
    with use_backend("slow"):
        with use_backend("cpu"):
            assert backends.resolve_backend("cpu") == "cpu"
        assert backends.resolve_backend("cpu") == "slow"
    with pytest.raises(ValueError, match="unknown backend 'fast'"), use_backend("fast"):
        run()


@pytest.mark.parametrize("name", ["auto", "slow", "cpu"])
def test_mixed_devices_are_refused(name):
    v = torch.ones(2, dtype=torch.cfloat)
    with use_backend(name), pytest.raises(BackendError, match="both cpu and meta"):
        cauchy(v, v.to("meta"), v)


def test_another_device_gets_plain_pytorch():
    block = S4Block(4, l_max=8).to("meta")
    x = torch.empty(2, 20, 4, device="meta")
    assert block(x).shape == block.scan(x)[0].shape == x.shape


def test_a_setting_forces_the_instruction_set(monkeypatch):
    monkeypatch.setenv("S4KIT_ISA", "baseline")
    assert extension.cpu_kernels().__name__ == "s4kit.ops._cpu_baseline"
    extension.cpu_kernels.cache_clear()
    monkeypatch.setenv("S4KIT_ISA", "mmx")
    with use_backend("cpu"), pytest.raises(BackendError, match="S4KIT_ISA=mmx does not run here"):
        run()


def test_slow_loads_no_trainer_keops_or_extension():
    program = """
import sys, torch, s4kit
with s4kit.use_backend("slow"):
    s4kit.S4Block(2, l_max=4)(torch.randn(1, 4, 2)).sum().backward()
unwanted = "hydra", "pytorch_lightning", "pykeops", "s4kit.ops._c", "torch._dynamo"
print([name for name in sys.modules if name.startswith(unwanted)])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
