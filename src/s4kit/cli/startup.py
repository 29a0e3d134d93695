"""What a command sets up before it imports torch."""

import gc
import importlib
import os
import sys

# How long an idle OpenMP thread spins before it sleeps. At GNU's own 300,000 it holds a core for
# milliseconds, so that a run is many times slower once anything else wants one.
SPIN_COUNT = 1000


def preload(module: str) -> None:
    """Import a module that brings in torch, and with it OpenMP, which reads its settings once."""
    if module in sys.modules:
        return
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))
    gc.disable()  # it would search the libraries' million objects over and over, and free none
    try:
        importlib.import_module(module)
    finally:
        gc.freeze()  # with the next line, this makes them old, and so seldom searched
        gc.unfreeze()
        gc.enable()
