"""The `train` section of the config."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    seed: int = 0
    monitor: str = "val/loss"
    mode: str | None = None
    patience: int | None = None
    ema: float = 0.0
    test: bool = True
    experiment: str | None = None
    ckpt: str | None = None
    resume: bool = False
    pretrained_model_path: str | None = None
    trust: bool = False
    new_data: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**63:
            raise ValueError(f"seed must be from 0 to below 2^63, not {self.seed}")
        if not self.monitor.startswith("val/"):
            raise ValueError(f"monitor must be a validation metric, val/..., not {self.monitor!r}")
        if self.mode not in ("min", "max", None):
            raise ValueError(f"mode must be min, max or null, not {self.mode!r}")
        if not 0 <= self.ema < 1:
            raise ValueError(f"ema must be at least 0 and below 1, not {self.ema}")
        if self.ckpt is not None and self.pretrained_model_path is not None:
            raise ValueError("ckpt continues a run and pretrained_model_path starts one: give one")
        if self.patience is not None and self.patience < 1:
            raise ValueError(f"patience must be at least 1, or null, not {self.patience}")

    @property
    def is_wary(self) -> bool:
        """Whether the recipe may be a stranger's."""
        return self.ckpt is not None and not self.trust

    def badness(self, metrics: Mapping[str, float]) -> tuple[float, float]:
        """Orders validations from the best. The loss breaks ties, which accuracy often has."""
        if self.monitor not in metrics:
            raise ValueError(f"train.monitor={self.monitor} is not one of {', '.join(metrics)}")
        mode = self.mode or ("max" if "accuracy" in self.monitor else "min")
        value = metrics[self.monitor]
        return (-value if mode == "max" else value), metrics["val/loss"]
