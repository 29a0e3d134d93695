"""Data sets and batching. Checkpoints name these classes by this path, so the names are stable."""

from s4kit.data.arena import AAN, IMDB, ListOps
from s4kit.data.bidmc import BIDMC
from s4kit.data.cifar import CIFAR, CIFARSubpixels
from s4kit.data.digits import Digits
from s4kit.data.examples import Batch, DataSource, Examples, InMemory, Ragged, Splits, hold_out
from s4kit.data.forecasts import Forecasts
from s4kit.data.generated import Copying, Delay, GeneratedListOps
from s4kit.data.labelled import Labelled
from s4kit.data.loader import Loader
from s4kit.data.mnist import MNIST
from s4kit.data.pathfinder import Pathfinder
from s4kit.data.recordings import AudioFolder, SpokenDigits, SpokenWords
from s4kit.data.speech import FSDD, SpeechCommands
from s4kit.data.store import Store
from s4kit.data.streams import Stream
from s4kit.data.synthetic import Synthetic
from s4kit.data.text import Shakespeare, TextFile, WikiText

__all__ = [
    "AAN",
    "BIDMC",
    "CIFAR",
    "FSDD",
    "IMDB",
    "MNIST",
    "AudioFolder",
    "Batch",
    "CIFARSubpixels",
    "Copying",
    "DataSource",
    "Delay",
    "Digits",
    "Examples",
    "Forecasts",
    "GeneratedListOps",
    "InMemory",
    "Labelled",
    "ListOps",
    "Loader",
    "Pathfinder",
    "Ragged",
    "Shakespeare",
    "SpeechCommands",
    "Splits",
    "SpokenDigits",
    "SpokenWords",
    "Store",
    "Stream",
    "Synthetic",
    "TextFile",
    "WikiText",
    "hold_out",
]
