"""Time or weigh S4Block beside the usual implementation. docs/performance.md has the method."""

import argparse
import math
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from measure import USUAL, Workload, megabytes, milliseconds, parse_shape
lazy from matplotlib.figure import Figure

type Shape = tuple[int, int, int]
type Results = dict[tuple[str, Shape], list[float]]  # by mode and shape; the baseline comes first

WORKLOADS = {
    "train": "forward and backward",
    "inference": "forward without gradients",
    "step": "one recurrent step",
    "kernel": "the kernel alone, forward and backward",
    "scan": "scan with a state, against our own forward",
    "scan-train": "the same, forward and backward",
    "memory": "peak memory of forward and backward",
}
MODES = "dplr", "diag"
SHAPES = [(50, 128, 784), (16, 256, 1024), (2, 64, 16384)]
STEP_SHAPES = [(1, 256, 1024), (32, 256, 1024)]
SWEEP_SHAPES = [(2, 16, 2**power) for power in range(6, 21, 2)]


def random_shapes(count: int, seed: int) -> Iterator[Shape]:
    """Log-uniform sizes, less those that would take the baseline more than a few gigabytes."""
    draw = random.Random(seed)
    ranges = (1, 128), (16, 512), (64, 65536)
    while count:
        batch, width, length = (round(low * (high / low) ** draw.random()) for low, high in ranges)
        if max(batch, 16) * width * length <= 2**25:
            count -= 1
            yield batch, width, length


def measure(options: argparse.Namespace, shapes: list[Shape]) -> Results:
    weighs = options.what == "memory"
    what, unit = ("train", "MiB") if weighs else (options.what, "ms")
    results: Results = {}
    for mode in options.mode:
        for shape in shapes:
            names = [USUAL, *options.backend]
            workloads = [Workload(what, mode, *shape, options.device, name) for name in names]
            run = megabytes if weighs else milliseconds
            values = run(workloads) if workloads[0].fits else [math.nan, *run(workloads[1:])]
            baseline, *ours = results[mode, shape] = values
            cells = [f"{'forward' if what.startswith('scan') else USUAL} {baseline:.4g} {unit}"]
            for name, value in zip(options.backend, ours, strict=True):
                cells.append(f"{name} {value:.4g} {unit} ({baseline / value:.2f}x)")
            print(f"{mode} {','.join(map(str, shape))}: {', '.join(cells)}", flush=True)
    return results


def plot(results: Results, options: argparse.Namespace) -> None:
    figure = Figure(figsize=(4.5 * len(options.mode), 3.4), layout="constrained")
    panels = figure.subplots(1, len(options.mode), sharey=True, squeeze=False)[0]
    for mode, axes in zip(options.mode, panels, strict=True):
        points = {shape[2]: values for (of, shape), values in results.items() if of == mode}
        for index, name in enumerate([USUAL, *(f"s4kit, {name}" for name in options.backend)]):
            heights = [values[index] for values in points.values()]
            axes.loglog(list(points), heights, "o-", label=name)
        axes.set(title=f"{mode}: {WORKLOADS[options.what]}", xlabel="length")
        axes.set_xscale("log", base=2)
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("MiB" if options.what == "memory" else "milliseconds")
    panels[0].legend()
    figure.savefig(options.plot, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    summary = "; ".join(f"{name}: {meaning}" for name, meaning in WORKLOADS.items())
    parser.add_argument("--what", choices=WORKLOADS, default="train", help=summary)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--mode", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--backend", nargs="+", default=["auto"], help="the first is summarised")
    sizes = parser.add_mutually_exclusive_group()
    sizes.add_argument("--shape", nargs="+", type=parse_shape, metavar="BATCH,WIDTH,LENGTH")
    sizes.add_argument("--random", type=int, metavar="COUNT", help="draw this many shapes")
    sizes.add_argument("--sweep", action="store_true", help="lengths from 64 to 2^20")
    parser.add_argument("--seed", type=int, default=0, help="for --random")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the results by length")
    parser.add_argument("--need", type=float, default=0.0, help="fail under this geometric mean")
    options = parser.parse_args()

    shapes = options.shape or (STEP_SHAPES if options.what == "step" else SHAPES)
    if options.sweep:
        shapes = SWEEP_SHAPES
    elif options.random:
        shapes = list(random_shapes(options.random, options.seed))
    results = measure(options, shapes)
    if options.plot:
        plot(results, options)
    ratios = [values[0] / values[1] for values in results.values() if not math.isnan(values[0])]
    if not ratios:
        raise SystemExit("The baseline fits in memory at none of these shapes.")
    mean = statistics.geometric_mean(ratios)
    print(f"{options.what}: {mean:.2f}x geometric mean, {min(ratios):.2f}x worst")
    raise SystemExit(mean < options.need)


if __name__ == "__main__":
    main()
