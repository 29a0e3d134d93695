"""Which implementation runs: chosen by name, or the fastest that proves itself on the device."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.autograd import forward_ad

from s4kit.ops import extension
lazy from s4kit.ops import probe

BACKENDS = ("auto", "cpu", "cuda", "keops", "slow")
NATIVE = ("cpu", "cuda")

log = logging.getLogger(__name__)


class BackendError(RuntimeError):
    """The chosen backend cannot run here."""


@dataclass(frozen=True)
class Diagnosis:
    backend: str
    device: str
    works: bool
    detail: str


class _Choice(threading.local):
    """Class attributes hold for the process, and a thread's own values take their place."""

    default = "auto"
    name: str | None = None
    on_trial = False  # while a probe runs the backend that is not yet trusted


_choice = _Choice()


def _checked(name: str) -> str:
    if name not in BACKENDS:
        raise ValueError(f"unknown backend {name!r}; choose one of {', '.join(BACKENDS)}")
    return name


def set_backend(name: str) -> None:
    """Choose the backend for the whole process."""
    _Choice.default = _checked(name)


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Choose the backend for a `with` block, on this thread."""
    outer, _choice.name = _choice.name, _checked(name)
    try:
        yield
    finally:
        _choice.name = outer


def resolve_backend(device: torch.device | str) -> str:
    """The backend that runs on `device` now. Raises `BackendError` if the chosen one cannot."""
    name = _choice.name or _choice.default
    return name if _choice.on_trial else _trusted(name, device)


def backend_for(first: Tensor, *others: Tensor | None) -> str:
    """The backend for an operation on these tensors, which must share a device."""
    device = first.device
    for other in others:
        if other is not None and other.device != device:
            raise BackendError(
                f"tensors are on both {device} and {other.device}; move them to one device"
            )
    name = resolve_backend(device)
    return "slow" if is_transformed() else name


def fuses(backend: str, rank: int) -> bool:
    """Whether the backend has kernels for a system of this rank."""
    return backend in NATIVE and rank <= extension.MAX_RANK


def is_transformed() -> bool:
    """Whether this runs under `torch.func` or forward-mode AD, which see plain PyTorch alone."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def diagnose() -> list[Diagnosis]:
    """Try every backend on every kind of device that it could serve here."""
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    pairs = [(name, name) for name in NATIVE]
    pairs += [(name, device) for name in ("keops", "slow") for device in devices]
    return [_diagnose(name, torch.device(device)) for name, device in pairs]


def constant_when_compiled[F: Callable[..., object]](function: F) -> F:
    """`torch.compiler.assume_constant_result`, without the second that importing Dynamo takes."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


@constant_when_compiled
def _trusted(name: str, device: torch.device | str) -> str:
    return _resolve(name, device)


@cache
def _resolve(name: str, device: torch.device | str) -> str:
    device = torch.device(device)
    if device.type == "cuda" and device.index is None and torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
    if name == "auto":
        return _fastest(device)
    diagnosis = _diagnose(name, device)
    if not diagnosis.works:
        raise BackendError(f"backend {name!r} cannot run on {device}: {diagnosis.detail}")
    return name


@cache
def _fastest(device: torch.device) -> str:
    causes: list[str] = []
    for name in (device.type, "keops") if device.type in NATIVE else ():
        diagnosis = _diagnose(name, device)
        if diagnosis.works:
            log.info("Using the %s backend on %s. %s", name, device, " ".join(causes))
            return name
        causes.append(f"The {name} backend cannot run: {diagnosis.detail}.")
    if device.type != "meta":
        cause = " ".join(causes) or "The other backends serve CPUs and CUDA devices only."
        warnings.warn(f"s4kit is on the slow backend on {device}. {cause}", stacklevel=1)
    return "slow"


@cache
def _diagnose(name: str, device: torch.device) -> Diagnosis:
    def verdict(works: bool, detail: str) -> Diagnosis:
        return Diagnosis(name, device.type, works, detail)

    if name == "slow":
        return verdict(True, "plain PyTorch")
    try:
        _check_device(name, device)
        # A new thread is free of the caller's inference mode, autocast, hooks and tracers.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_try, name, device).result()
    except Exception as error:  # noqa: BLE001 - whatever went wrong is the cause to report
        return verdict(False, str(error).strip() or repr(error))
    isa = f", with {extension.instruction_set()} kernels" if name == "cpu" else ""
    return verdict(True, f"matches slow, forward and backward{isa}")


def _check_device(name: str, device: torch.device) -> None:
    if name == "cuda" and not torch.cuda.is_available():
        raise BackendError("no GPU was found; check the NVIDIA driver, or choose backend 'auto'")
    if device.type not in ((name,) if name in NATIVE else NATIVE):
        raise BackendError("it does not serve that device; move the tensors, or choose 'auto'")


def _try(name: str, device: torch.device) -> None:
    _choice.on_trial = True
    # The caller may be a GPU's own autograd thread, which would then wait for itself.
    with torch.autograd.set_multithreading_enabled(False):
        probe.compare_with_slow(name, device)
