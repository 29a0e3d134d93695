"""One of the further processes that `trainer.devices` asks for. The first one sends its job."""

import json
import os
import sys
import threading
import time
from pathlib import Path

from s4kit.cli.errors import quieten_lightning, short_errors
from s4kit.cli.startup import preload
lazy from s4kit.training.run import run
lazy from s4kit.training.signals import Interrupted

HEAD_START_SECONDS = 2


def main() -> None:
    job = json.loads(sys.stdin.readline())
    sys.path[:] = job["path"]  # where the user's own classes are
    threading.Thread(target=_follow_the_first, daemon=True).start()
    preload("s4kit.training.run")
    quieten_lightning()
    with short_errors():
        try:
            run(job["config"], Path(job["output"]))
        except Interrupted as stop:
            raise SystemExit(stop.exit_status) from None
        except Exception:
            time.sleep(HEAD_START_SECONDS)  # if the first has this error too, it alone reports it
            raise


def _follow_the_first() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
