# @package _global_
# python train.py experiment=etth1
defaults:
  - forecast
  - _self_

dataset:
  file: ett/ETTh1.csv informer/etth/ETTh1.csv
  lookback: 336
  horizon: 96
  split_ends: [8640, 11520, 14400]
  test_windows: null

trainer:
  max_steps: 800
  val_check_interval: 100
