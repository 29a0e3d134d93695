"""One workload of one block, and its time or peak memory."""

import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace

import torch
from usual import UsualBlock

from s4kit import S4Block, set_backend

USUAL = "usual"
ROUNDS = 3
ROUND_SECONDS = 0.1


@dataclass(frozen=True)
class Workload:
    what: str
    mode: str
    batch: int
    width: int
    length: int
    device: str
    contender: str = USUAL  # or a backend

    @property
    def fits(self) -> bool:
        """The usual S4D kernel holds several (width, modes, length) tensors: over 15 GB here."""
        is_dense = self.mode == "diag" and self.what in ("train", "inference", "kernel")
        return not is_dense or self.width * self.length < 2**24

    def prepare(self) -> Callable[[], object]:
        """The call to measure."""
        torch.manual_seed(0)
        torch.set_grad_enabled(self.what in ("train", "kernel", "scan-train"))
        is_usual = self.contender == USUAL
        if is_usual and not self.what.startswith("scan"):
            block = UsualBlock(self.width, self.mode).to(self.device)
        else:
            block = S4Block(self.width, mode=self.mode, l_max=self.length).to(self.device)

        if self.what == "step":
            x_t = torch.randn(self.batch, self.width, device=self.device)
            if is_usual:
                return block.stepper(x_t)
            _, state = block.eval().step(x_t, block.initial_state(self.batch))
            return lambda: block.step(x_t, state)
        if self.what == "kernel":
            grad = torch.randn_like(block.kernel(self.length))
            return lambda: block.kernel(self.length).backward(grad)

        shape = self.batch, self.length, self.width
        x = torch.randn(shape, device=self.device, requires_grad=True)
        outputs = lambda: block(x)  # noqa: E731
        if self.what.startswith("scan") and not is_usual:  # a scan's baseline is our own forward
            state = torch.randn_like(block.initial_state(self.batch))
            outputs = lambda: block.scan(x, state)[0]  # noqa: E731
        if not torch.is_grad_enabled():
            return outputs
        grad = torch.randn_like(x)
        return lambda: outputs().backward(grad)

    def choose_backend(self) -> None:
        set_backend("auto" if self.contender == USUAL else self.contender)


def seconds_each(
    calls: Sequence[Callable[[], object]], before: Callable[[int], None] = lambda _: None
) -> list[float]:
    """The median time of each call, over alternating rounds after a warm-up.

    `before` gets the index of the call whose turn has come.
    """

    def timed(index: int, count: int) -> float:
        before(index)
        call, start = calls[index], time.perf_counter()
        for _ in range(count):
            call()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    def calls_in_round(index: int) -> int:
        seconds = timed(index, 1)
        if seconds < 1:  # the first call may have compiled something or filled a cache
            seconds = timed(index, 2)
        return max(1, int(ROUND_SECONDS / seconds))

    counts = [*map(calls_in_round, range(len(calls)))]
    rounds = [[timed(*turn) for turn in enumerate(counts)] for _ in range(ROUNDS)]
    return [*map(statistics.median, zip(*rounds, strict=True))]


def milliseconds(workloads: Sequence[Workload]) -> list[float]:
    calls = []
    for workload in workloads:
        workload.choose_backend()
        calls.append(workload.prepare())
    return [1e3 * each for each in seconds_each(calls, lambda i: workloads[i].choose_backend())]


def megabytes(workloads: Sequence[Workload]) -> list[float]:
    """How far one call of each raises the peak memory, each in a process of its own."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        return list(pool.map(_growth, workloads))


def _growth(workload: Workload) -> float:
    def peak() -> int:
        if workload.device == "cpu":
            return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return torch.cuda.max_memory_allocated()

    workload.choose_backend()
    replace(workload, batch=1, length=64).prepare()()  # loads every library
    call = workload.prepare()
    before = peak()
    call()
    return (peak() - before) / 2**20


def parse_shape(text: str) -> tuple[int, int, int]:
    batch, width, length = map(int, text.split(","))
    return batch, width, length
