_target_: s4kit.data.Labelled
path: null  # a folder of audio, a .ts, .tsv or .npz file, or a folder with such a pair
targets: classes  # or numbers
target: null  # the column of labels.csv to learn, or a list; null is all but that of the files
val_split: null  # null is a tenth, or nothing below 1,000 training examples
test_split: 0.2  # where the files set no test split
seed: 42  # of the split
sample_rate: null  # null is that of most files
channels_first: null  # whether an .npz has (series, channels, length)
