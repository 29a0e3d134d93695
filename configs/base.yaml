# The settings that belong to no group. docs/configuration.md explains each.
defaults:
  - _self_

mode: train  # or eval
backend: auto  # or cpu, cuda, keops, slow

data_dir: ${oc.env:DATA_PATH,data}
download: true  # fetch a data set that is missing
mirror: null  # a base URL to fetch it from, in place of the publisher's

loader:
  _target_: s4kit.data.Loader
  batch_size: 50  # for each device
  drop_last: true  # in training; evaluation scores every example
  by_length: false  # put sequences of similar length in one batch
  min_batches: 1  # an epoch passes over a small training split until it has this many
  num_workers: 0  # data in memory is fastest with none
  pin_memory: false

decoder:
  _target_: s4kit.nn.Decoder
  mode: mean  # or last, step

train:
  _target_: s4kit.training.Settings
  seed: 0
  monitor: val/loss  # picks best.ckpt, and drives early stopping and the plateau schedule
  mode: null  # min or max; null maximises an accuracy and minimises anything else
  patience: null  # stop after this many validations with no new best
  ema: 0.0  # the decay of a weight average, which is then what is validated, tested and loaded
  test: true
  ckpt: null  # a checkpoint to resume or evaluate
  resume: false  # go on from the output folder's last.ckpt if there is one, as a requeued job must
  pretrained_model_path: null  # a checkpoint to fine-tune
  trust: false  # let the checkpoint import classes from outside s4kit
  new_data: false  # go on although the data's files are not those that the checkpoint was trained on

trainer:
  _target_: pytorch_lightning.Trainer
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true  # or bf16-mixed, 16-mixed
  max_epochs: 10
  max_steps: -1
  max_time: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  val_check_interval: null
  check_val_every_n_epoch: 1
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  num_sanity_val_steps: 0
  log_every_n_steps: 10
  enable_progress_bar: true
  # s4kit does these three itself.
  enable_checkpointing: false
  enable_model_summary: false
  use_distributed_sampler: false

callbacks:
  checkpoints:
    _target_: s4kit.training.Checkpointer
    every_seconds: 600
  report:
    _target_: s4kit.training.Report
  confusion:  # of a classifier, on the test split
    _target_: s4kit.training.ConfusionMatrix
  samples:  # of a density model, at each validation; callbacks.samples=null turns them off
    _target_: s4kit.training.SampleSaver
    n_samples: null  # null is 20 images, or 2 of anything else
    l_sample: null  # null is an image, a second of sound or 500 symbols of text

logger:
  csv:
    _target_: s4kit.training.CsvLog
    path: ${hydra:runtime.output_dir}/metrics.csv

wandb:
  _target_: pytorch_lightning.loggers.WandbLogger
  mode: disabled  # or online, offline
  project: s4kit
  entity: null
  group: null
  name: null
  id: null  # null is the run's own id, which a resume keeps

hydra:
  # Hydra writes no file of its own, since the folder may turn out to hold another run.
  output_subdir: null
  job_logging:
    formatters:
      simple:
        format: "%(message)s"
    handlers:
      console:
        stream: ext://sys.stderr
      file:
        delay: true
    root:
      level: WARNING
      handlers: [console]
    loggers:
      s4kit:
        level: INFO
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  help:
    template: |
      usage: s4kit train [GROUP=OPTION ...] [KEY=VALUE ...] [-m] [--cfg job] [--config-dir DIR]

      == Groups ==
      $APP_CONFIG_GROUPS
      == Settings ==
      $CONFIG
