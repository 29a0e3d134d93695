"""Telling apart the many series of one table, by one column of names or several."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from s4kit.data.tables import Table, loosely

STRAYS = 0.01  # the share of repeated rows that still counts as mistakes in the file

type Id = tuple[str, ...]  # a cell of each of those columns


def id_columns(table: Table, times: Any, taken: list[str]) -> list[str]:
    """Where times repeat, the fewest columns of names that tell the rows apart."""
    if times is None or times.nunique() > 0.75 * len(times):
        return []
    named = [
        name
        for name in table.frame
        if name not in taken
        and (re.search(r"(\b|_)id$", name, re.IGNORECASE) or not table.holds_numbers(name))
        and table.frame[name].nunique() <= len(times) / 2
    ]

    def suffice(names: list[str]) -> bool:
        rows = pd.MultiIndex.from_arrays([times, *(table.frame[name] for name in names)])
        return bool(rows.duplicated().mean() < STRAYS)

    if not named or not suffice(named):
        return []
    for name in reversed(named.copy()):
        if (others := [other for other in named if other != name]) and suffice(others):
            named = others
    return named


def find_groups(table: Table, keys: list[str], times: Any) -> tuple[NDArray[np.int64], list[Id]]:
    """Each row's place among the sorted ids, and those ids. Without `keys` there are none."""
    groups = np.zeros(len(table.frame), np.int64)
    columns = [_names(table, key) for key in keys]
    for places, names in columns:
        groups, _ = pd.factorize(groups * len(names) + places, sort=True)
    for key, (places, names) in zip(keys, columns, strict=True):
        kinds, _ = pd.factorize(loosely(names))
        if kinds.max() == len(names) - 1:
            continue
        # Two spellings that never share a time are more likely one series than two.
        others = [other for other, _ in columns if other is not places]
        if times is None or pd.MultiIndex.from_arrays([kinds[places], times, *others]).is_unique:
            is_rarer = np.bincount(places) <= np.bincount(kinds[places])[kinds] / 2
            table.refuse(
                key, is_rarer[places], "is another id spelt a little differently. Mend it."
            )
    members = np.zeros(groups.max() + 1, np.int64)
    members[groups] = np.arange(len(groups))
    return groups, list(zip(*(names[places[members]] for places, names in columns), strict=True))


def id_text(cells: Iterable[str]) -> str:
    """As plots and checkpoints name a series."""
    return " / ".join(cells)


def _names(table: Table, key: str) -> tuple[NDArray[np.int64], Any]:
    """Each row's place among the column's sorted names, and those names."""
    cells, spellings = pd.factorize(table.frame[key])
    table.refuse(key, cells < 0, "needs the name of a series")
    spelt = pd.Series(spellings.astype("str").str.strip())
    spelt = spelt.groupby(spelt.str.normalize("NFC")).transform("first")  # é is stored two ways
    places, names = pd.factorize(spelt, sort=True)
    return places[cells], names
