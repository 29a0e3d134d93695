_target_: s4kit.data.Forecasts
path: null
file: null  # under data_dir, in place of path
target: null  # a column or a list; null is every column of numbers
inputs: null  # columns whose past helps; null is the other columns of numbers
horizon: null  # the steps to forecast
lookback: null  # null follows the horizon and the season
season: null  # null is the calendar's, or else the data's
calendar: false  # add the hour, weekday and month as inputs
val_split: 0.1
test_split: 0.2
split_ends: null  # three steps, in place of the shares
val_windows: 4000  # at most about this many are scored; null is all
test_windows: 50000
# What a file may leave open.
date: null  # the column of times
id: null  # the column that says which series a row belongs to, or a list
day_first: null  # for 01/02/2024
decimal: null  # point or comma, for 1,234
blank_rows: null  # skip or missing, in a file without dates
