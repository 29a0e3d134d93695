"""The Lightning module: it optimises any task, and knows nothing of what the task is."""

import math
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, override

import torch
from pytorch_lightning import LightningModule
from pytorch_lightning.trainer.states import TrainerFn
from torch import Tensor
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from s4kit.credentials import redacted
from s4kit.data import Batch, Examples, Loader, Splits
from s4kit.nn import GammaPrior, MaxNorm, Schema, states
from s4kit.nn.groups import param_groups
from s4kit.tasks import Mean, Task
from s4kit.training.averaging import WeightAverage
from s4kit.training.building import Config, ConfigError, blaming, build
from s4kit.training.checkpoints import Checkpoint, recipe_of
from s4kit.training.finite import blame_loss, require_finite
from s4kit.training.loop import seek
from s4kit.training.memory import activations_within_memory
from s4kit.training.position import Position, Record
from s4kit.training.processes import gathered, require_agreement
from s4kit.training.restoring import restore_moments
from s4kit.training.schedules import Schedule
from s4kit.training.seeding import MODEL, read_seeded, reseed
from s4kit.training.settings import Settings
from s4kit.training.tally import Tally

LEAST_LOSS_SCALE = 2**-14  # gradients that still overflow at this are not fp16's routine


class TaskModule(LightningModule):
    def __init__(
        self, task: Task, schema: Schema, splits: Splits, config: Config, ids: dict[str, Any]
    ) -> None:
        super().__init__()
        self.task = task
        self.schema = schema
        self.splits = splits
        self.config = config
        self.ids = ids  # the run's own, and W&B's
        self.settings: Settings = build(config["train"], "train")
        self.loader: Loader = build(config["loader"], "loader")
        self.schedule: Schedule = build(config["scheduler"], "scheduler")
        prior, constraint = config.get("prior"), config.get("constraint")
        self.prior: GammaPrior | None = prior and build(prior, "prior", length=schema.length)
        self.constraint: MaxNorm | None = constraint and build(constraint, "constraint")
        self.position = Position()
        self.record = Record()
        self.latest: dict[str, float] = {}  # the last value of every metric
        self.pictures: dict[str, Tensor] = {}  # of the first test batch
        self._recipe = redacted(recipe_of(config))
        self._resumed: Checkpoint | None = None
        self._optimizer: Optimizer
        self._average: WeightAverage | None = None
        self._losses: list[tuple[Tensor, Batch]] = []  # since the last optimiser step
        self._fits_in_memory = False
        self.is_stand_in = False  # whether this process only keeps the others company
        self._training_tally, self._evaluation_tally = Tally(), Tally()

    # Checkpoints

    def snapshot(self) -> Checkpoint:
        """The run as it stands between two steps. Every process has to call it."""
        average, carried = self._average, self.task.carried
        weights, unaveraged = average.split(self.task) if average else (self.task.state_dict(), {})
        state = self._optimizer.state
        moments = {name: state[p] for name, p in self._weights.items() if p in state}
        others = {f"the optimiser's state for {name}": each for name, each in moments.items()}
        others |= {"the carried state": carried}
        for part in unaveraged, weights, others:
            require_finite(part, self.position.step)
        own = {
            "carried": states.refilled(carried, [t.cpu() for t in states.tensors(carried)]),
            "tally": self._training_tally.state(),
        }
        return Checkpoint(
            **self.ids,
            config=self._recipe,
            choices=self.config.get("choices", {}),
            schema=asdict(self.schema),
            state_dict=dict(weights),
            epoch=self.position.epoch,
            examples=self.position.examples,
            global_step=self.position.step,
            validation_due=self.position.validation_due,
            latest=self.latest,
            record=asdict(self.record),
            optimizer=moments,
            scheduler=self.schedule.state_dict(),
            scaler=self.trainer.precision_plugin.state_dict(),
            callbacks={c.state_key: s for c in self._callbacks if (s := c.state_dict())},
            unaveraged=unaveraged,
            processes=gathered(self.trainer, own),
        )

    def resume_from(self, checkpoint: Checkpoint) -> None:
        """Take up its progress. The optimiser and callbacks follow when the fit starts."""
        self.position, self.latest = checkpoint.position, checkpoint.latest
        self.record = Record(**checkpoint.record)
        self.schedule.load_state_dict(checkpoint.scheduler)
        self._resumed = checkpoint

    def _restore(self, checkpoint: Checkpoint) -> None:
        restore_moments(self._optimizer, self.task, checkpoint.optimizer)
        if checkpoint.unaveraged:
            self.task.load_state_dict(checkpoint.unaveraged)
        if len(checkpoint.processes) == self.trainer.world_size:
            own = checkpoint.processes[self.global_rank]
            carried = [tensor.to(self.device) for tensor in states.tensors(own["carried"])]
            self.task.carried = states.refilled(own["carried"], carried)
            self._training_tally.restore(own["tally"], self.device)
        if checkpoint.scaler:
            self.trainer.precision_plugin.load_state_dict(checkpoint.scaler)
        for callback in self._callbacks:
            if state := checkpoint.callbacks.get(callback.state_key):
                callback.load_state_dict(state)

    # Training

    @override
    def setup(self, stage: str) -> None:
        if self.trainer.world_size > 1:  # or DDP warns that it looks for unused weights in vain
            self.unused = torch.nn.Parameter(torch.zeros(1))

    @override
    def configure_optimizers(self) -> Optimizer:
        options = self.config["optimizer"]
        if self._scaler and options.get("fused"):
            options = options | {"fused": False}  # it would unscale too late for clipping
        groups = param_groups(self.task, options["lr"], options.get("weight_decay", 0.0))
        optimizer: Optimizer = build(options, "optimizer", params=groups)
        if self.constraint:
            with blaming("constraint"):
                self.constraint.attach(self.task.model, optimizer)
        self._optimizer, self._weights = optimizer, dict(self.task.named_parameters())
        self._base_rates = [group["lr"] for group in optimizer.param_groups]
        return optimizer

    @override
    def on_fit_start(self) -> None:
        trainer = self.trainer
        self._batches = self.loader.shuffled(
            self.splits.train, self.settings.seed, trainer.global_rank, trainer.world_size
        )
        examples, step = len(self.splits.train), self.position.step
        require_agreement(trainer, {"the training split's size": examples, "the step": step})
        if not len(self._batches):
            raise ConfigError(f"dataset: {examples} training examples do not make a batch")
        seek(trainer, self._batches, self.position)
        if self.settings.ema:  # before a resume puts the trained weights in the average's place
            self._average = WeightAverage(self.task, self.settings.ema)
        if self._resumed is not None:
            self._restore(self._resumed)
            self._resumed = None
        self.record = trainer.strategy.broadcast(self.record)
        self._stop_if_out_of_patience()

    @override
    def train_dataloader(self) -> DataLoader[Batch]:
        return self._read(self.splits.train, self._batches)

    @override
    def on_train_start(self) -> None:
        self._run_steps = self.trainer.estimated_stepping_batches
        if self._run_steps == -1:  # Lightning's other way to say that the run has no end
            self._run_steps = float("inf")

    @override
    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        self._reseed(self.current_epoch + 1, batch_idx)
        self.task.step = self.global_step
        self._factor = self.schedule.factor(self.global_step, self._run_steps)
        for group, rate in zip(self._optimizer.param_groups, self._base_rates, strict=True):
            group["lr"] = rate * self._factor

    @override
    def training_step(self, batch: Batch) -> Tensor:
        with nullcontext() if self._fits_in_memory else activations_within_memory(self.task):
            metrics = self.task(batch)
        self._fits_in_memory = True
        total, weight, _ = metrics["loss"]
        if self.prior:  # the data set pays for the prior once, so a batch pays its share
            share = len(batch.inputs) / len(self.splits.train)
            metrics["prior"] = Mean(-share * self.prior.log_prob(self.task), weight)
            total = total + metrics["prior"].total
        self._training_tally.add(metrics)
        loss: Tensor = total / self._mean_weight(weight)
        self._losses.append((loss.detach(), batch))
        return loss

    def _mean_weight(self, weight: Tensor | int) -> Tensor | int:
        """DDP averages gradients by process, though their batches may count for more or less."""
        if self.trainer.world_size > 1:
            weight = torch.as_tensor(weight, dtype=torch.float64, device=self.device).clone()
            weight = self.trainer.strategy.reduce(weight, reduce_op="mean").to(self.dtype)
        return weight + (weight == 0)  # a batch with nothing to score teaches nothing

    @override
    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        step, losses, self._losses = self.global_step + 1, self._losses, []
        gradients = {name: p.grad for name, p in self._weights.items() if p.grad is not None}
        self._gradient_norm = torch.nn.utils.get_total_norm(gradients.values())
        scaler = self._scaler  # under one, gradients overflow by design and the step is skipped
        may_overflow = scaler is not None and scaler.get_scale() >= LEAST_LOSS_SCALE
        total = sum(loss for loss, _ in losses) + (0 if may_overflow else self._gradient_norm)
        if not math.isfinite(total):  # the usual case waits for the device only here
            for loss, batch in losses:
                if not loss.isfinite():
                    raise blame_loss(self.task, batch, step)
            if not may_overflow:
                require_finite({f"the gradient of {k}": v for k, v in gradients.items()}, step)

    @override
    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        # Lightning refuses to clip for a fused optimiser under bf16, where nothing is scaled.
        weights = self._weights.values()
        if gradient_clip_val and gradient_clip_algorithm == "value":
            torch.nn.utils.clip_grad_value_(weights, gradient_clip_val)
        elif gradient_clip_val:
            torch.nn.utils.clip_grads_with_norm_(weights, gradient_clip_val, self._gradient_norm)

    @override
    def on_train_batch_end(self, outputs: Any, batch: Batch, batch_idx: int) -> None:
        epoch, step, seen = self.current_epoch, self.global_step, batch_idx + 1
        stepped, epoch_over = step > self.position.step, seen == self.trainer.num_training_batches
        if epoch_over:
            self.position = Position(epoch + 1, 0, step)
        elif stepped:
            self.position = Position(epoch, seen * self._batches.global_batch_size, step)
        if stepped and self._average:
            self._average.update(step)
        interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        last = epoch_over or step == self.trainer.max_steps
        if stepped and (last or (interval and step % interval == 0)):
            means = self._training_tally.drain("train", self.trainer.strategy)
            self._publish(means | {"lr": self.config["optimizer"]["lr"] * self._factor})
            self.log("loss", means["train/loss"], prog_bar=True, logger=False)

    @override
    def on_fit_end(self) -> None:
        self._use_average(True)

    def _use_average(self, averaged: bool) -> None:
        if self._average:
            self._average.use(averaged)

    # Evaluation

    @override
    def on_validation_start(self) -> None:
        self._use_average(True)
        if not self.trainer.sanity_checking:
            self.position = self.position._replace(validation_due=True)
            if self.trainer.state.fn == TrainerFn.FITTING:
                self.task.calibrate(self.splits)

    @override
    def on_validation_end(self) -> None:
        self._use_average(False)

    @override
    def val_dataloader(self) -> DataLoader[Batch]:
        return self._in_order(self.splits.val)

    @override
    def test_dataloader(self) -> DataLoader[Batch]:
        return self._in_order(self.splits.test)

    @override
    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._reseed(0, batch_idx)
        self._evaluation_tally.add(self.task(batch), counts=not self.is_stand_in)

    @override
    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._reseed(0, batch_idx)
        self._evaluation_tally.add(self.task.test(batch), counts=not self.is_stand_in)
        if batch_idx == 0:
            self.pictures = self.task.pictures(batch)

    @override
    def on_validation_epoch_end(self) -> None:
        metrics = self._evaluation_tally.drain("val", self.trainer.strategy)
        badness = self.settings.badness(metrics)
        if self.trainer.sanity_checking:
            return
        self.position = self.position._replace(validation_due=False)
        self._publish(metrics)
        self.log_dict(metrics, logger=False, sync_dist=True)  # for Lightning's own callbacks
        if self.trainer.state.fn == TrainerFn.FITTING:
            require_finite({"val/loss": torch.tensor(metrics["val/loss"])}, self.global_step)
            best = self.record
            improved = not best.metrics or badness < self.settings.badness(best.metrics)
            if improved:
                self.record = Record(metrics, self.global_step)
            else:
                self.record = Record(best.metrics, best.step, best.validations_since + 1)
            self.schedule.observe(improved)
            self._stop_if_out_of_patience()

    @override
    def on_test_epoch_end(self) -> None:
        self._publish(self._evaluation_tally.drain("test", self.trainer.strategy))

    def _in_order(self, examples: Examples) -> DataLoader[Batch]:
        rank, processes = self.global_rank, self.trainer.world_size
        batches = self.loader.in_order(examples, rank, processes)
        # A process with no batch would skip the loop, and leave the others waiting for its sums.
        self.is_stand_in = not batches
        return self._read(examples, batches or self.loader.in_order(examples, 0, processes)[:1])

    def _read(self, examples: Examples, batches: Any) -> DataLoader[Batch]:
        return read_seeded(self.loader, examples, batches, self.settings.seed, self.global_rank)

    def _stop_if_out_of_patience(self) -> None:
        patience, trainer = self.settings.patience, self.trainer
        # Lightning would remember the request until then, which a resumed run could not.
        is_early = self.position.epoch < (trainer.min_epochs or 0)
        is_early |= self.position.step < (trainer.min_steps or 0)
        if patience is not None and self.record.validations_since >= patience and not is_early:
            trainer.should_stop = True

    def _publish(self, metrics: dict[str, float]) -> None:
        # The split's older values all go, as a resume may have dropped one of its metrics.
        split = next(iter(metrics)).partition("/")[0]
        self.latest = {k: v for k, v in self.latest.items() if not k.startswith(split)} | metrics
        for logger in self.loggers:
            logger.log_metrics({"epoch": self.position.last_epoch} | metrics, self.position.step)

    def _reseed(self, *place: int) -> None:
        reseed(self.settings.seed, self.global_rank, *place, MODEL, device=self.device)

    @property
    def _scaler(self) -> torch.amp.GradScaler | None:
        return getattr(self.trainer.precision_plugin, "scaler", None)

    @property
    def _callbacks(self) -> list[Any]:
        return self.trainer.callbacks  # type: ignore[attr-defined, no-any-return]
