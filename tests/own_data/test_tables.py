"""However a table is saved, it reads the same or is refused with the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from s4kit.data.interval import Interval
from s4kit.data.panel import Spelling, read_panel

TIMES = pd.date_range("2024-01-11 22:00", periods=60, freq="h")
VALUES = np.round(1000 * np.random.default_rng(0).normal(size=(60, 2)), 2)
VALUES[7, 0] = np.nan


def table(date="%Y-%m-%d %H:%M:%S", sep=",", number="{:.2f}".format, missing=""):
    rows = [["when", "load", "note", "heat"]]
    for time, pair in zip(TIMES, VALUES, strict=True):
        load, heat = (missing if np.isnan(value) else number(value) for value in pair)
        rows.append([date(time) if callable(date) else time.strftime(date), load, "ok", heat])
    return [sep.join(f'"{cell}"' if sep in cell else cell for cell in row) for row in rows]


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def panel(content, targets=None, **spelling):
        content = content if isinstance(content, str | bytes) else "\n".join(content) + "\n"
        (path := tmp_path / "t.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_panel(path, Spelling(**spelling), targets)

    return panel


CLEAN = table()
SAVED = {
    "clean": CLEAN,
    "semicolons": table(sep=";", number=lambda value: f"{value:.2f}".replace(".", ",")),
    "german": table("%d.%m.%Y %H:%M", ";", german),
    "quoted commas": table(number=german),
    "thousands": table(number="${:,.2f}".format),
    "spaced thousands": table(number=lambda value: f"{value:,.2f} €".replace(",", "\u202f")),
    "brackets": table(number=lambda value: f"({-value:.2f})" if value < 0 else f" {value:.2f} "),
    "tabs": table(sep="\t", missing="n/a"),
    "windows": "\ufeff" + "\r\n".join(CLEAN),
    "title": ["Plant 7, January", "", *CLEAN],
    "padded title": ["Report,,,", "Made,2024-02-01,,", ",,,", *CLEAN, ",,,"],
    "blank rows": [*CLEAN[:9], "", ",,,", *CLEAN[9:], ""],
    "reversed": [CLEAN[0], *reversed(CLEAN[1:])],
    "spare columns": [f",{line}," for line in CLEAN],
    "american": table("%-m/%-d/%y %-I:%M %p"),
    "british": table("%d/%m/%Y %H:%M"),
    "month names": table("%b %d, %Y %H:%M"),
    "short month names": table("%d-%b-%y %H:%M"),
    "no midnight": table(lambda time: time.strftime("%Y/%m/%d %H:%M").removesuffix(" 00:00")),
    "packed": table("%Y%m%d%H%M"),
    "date and clock": ["day,clock,load,note,heat", *(line.replace(" ", ",") for line in CLEAN[1:])],
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, name):
    panel = read(SAVED[name])
    assert (panel.columns.targets, panel.interval) == (["load", "heat"], Interval(3600, "second"))
    assert list(panel.times) == list(TIMES)
    assert_array_equal(panel.values, VALUES)


def changed(line, text, lines=CLEAN):
    return [*lines[: line - 1], text, *lines[line:]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (CLEAN[:1], "a header and no data"),
        ("\n".join(CLEAN).encode("utf-16"), "not UTF-8"),
        ("\n".join(changed(30, CLEAN[29].replace("ok", "é"))).encode("latin-1"), "not UTF-8"),
        (changed(5, "2024-01-12 01:00:00,12O,ok,1"), "line 5: '12O' in column 'load' is not a num"),
        (changed(5, "2024-01-12 01:00:00,inf,ok,1"), "line 5: 'inf' .* not a finite"),
        (changed(5, "2024-01-12 01:00:00,1,5,ok,1"), "line 5: 5 cells, under 4"),
        (changed(5, "2024-01-12 00:00:00,1,ok,1"), "line 5: .* comes twice"),
        (changed(5, "2024-01-12 01:30:00,1,ok,1"), "line 5: .* off the grid of one row every 1 h"),
        (changed(5, "2042-01-12 01:00:00,1,ok,1"), "line 5: .* follows a gap"),
        (changed(5, ",1,ok,1"), "line 5: the empty cell .* needs a date"),
        ([*CLEAN, "Total,1,,2"], "line 62: 'Total' .* is not a date"),
        (changed(1, "when,load,note,load"), "2 columns named 'load'"),
        (
            ["day,x", "01/02/2024,1", "01/03/2024,2"],
            "line 2: '01/02/2024' .* set dataset.day_first",
        ),
        (["day,x", "13/02/2024,1", "14/02/2024,1", "02/15/2024,2"], "line 4: .* is not a date"),
        (["t;x", "1;1.234", "2;987"], "line 2: '1.234' .* set dataset.decimal"),
        (["t;x", "1;1,5", "2;2,5", "3;2.5"], "line 4: '2.5' .* with a decimal comma"),
        (["x", "1", "", "3"], "line 3: without dates, a blank row is ambiguous"),
        (["t,id,x", "1,a,1", "2,a,1", "3,A,1", "1,b,1", "2,b,1", "3,b,1"], "line 4: 'A' .* spelt"),
        (["x", "#DIV/0!", "1", "2"], "line 2: '#DIV/0!' in column 'x' is not a number"),
        (["x", "about 5", "1", "2"], "line 2: 'about 5' in column 'x' is not a number"),
        (["t,store,x", *(f"{n // 3},{n % 3},1" for n in range(9))], "line 3: .* set dataset.id"),
        (["t x", "7 50.3", "8 49.1"], "no column of numbers"),
        ([",".join(["land", *map(str, range(2010, 2020))]), "DE" + ",1" * 10], "Transpose it"),
        (["name,x", "a,1", "b,3", "Total,4"], "line 4: 'Total'"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_place_and_cause(read, content, cause):
    with pytest.raises(ValueError, match=f"t.csv.*{cause}"):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    dates = ["day,x", "01/02/2024,1", "01/03/2024,2"]
    assert read(dates, day_first=True).interval == Interval(1, "month")
    assert read(dates, day_first=False).interval == Interval(86400, "second")
    assert read(["t;x", "1;1.234", "2;987"], decimal="comma").values.tolist() == [[1234], [987]]
    assert read(["x", "1", "", "3"], blank_rows="skip").values.tolist() == [[1], [3]]
    assert_array_equal(read(["x", "1", "", "3"], blank_rows="missing").values[:, 0], [1, np.nan, 3])
    with pytest.raises(ValueError, match=r"unknown column 'laod'. Did you mean 'load'"):
        read(CLEAN, ["laod"])


@pytest.mark.parametrize(
    "lines",
    [
        ["x", "1.5", '""', "3"],
        ["Title", "x", "1,5", "NA", "3"],
        ["1.5", "NA", "3"],
        ["0", "1.5", '""', "3.0"],
        ["2m_temperature", "1.5", "NA", "3"],
        ["Sales 2024", "1.5", "NA", "3"],
        ["step,x", "30,3", "10,1.5", "20,"],
        [",x", "0,1.5", "1,", "2,3"],
        ["Year,Month,x", "2024,1,3", "2023,12,", "2023,11,1.5"],
        ["year,month,x", "2023,December,1.5", "2024,Feb,3", "2024,Jan,"],
        ["quarter,x", "2023 Q4,1.5", "2024 Q1,", "2024 Q2,3"],
        ["month,x", "Dec-23,1.5", "Jan-24,", "Feb-24,3"],
        ["timestamp,x", "1700000120,3", "1700000060,", "1700000000,1.5"],
        [
            "at,x",
            "2024-03-31T01:00+01:00,1.5",
            "2024-03-31T03:00+02:00,",
            "2024-03-31T04:00+02:00,3",
        ],
    ],
)
def test_time_is_told_in_many_ways_or_not_at_all(read, lines):
    assert_array_equal(read(lines).values, [[1.5], [np.nan], [3]])


@pytest.mark.parametrize("freq", ["15min", "h", "D", "B", "W", "4W", "MS", "ME", "QS", "YE"])
@given(start=st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2040").date()))
def test_an_interval_finds_the_gaps_and_the_next_dates(freq, start):
    times = pd.date_range(start, periods=33, freq=freq)
    kept = times[:30].delete([4, 11, 12])
    interval = Interval.of(kept, np.arange(len(kept)) > 0)
    assert_array_equal(interval.steps(kept).cumsum(), np.delete(np.arange(30), [0, 4, 11, 12]))
    assert list(interval.after(kept[-1], 3)) == list(times[30:])


def test_rows_of_many_series_are_told_apart_by_their_id(read):
    days = [f"2024-01-{day}" for day in (13, 14, 15, 17)]
    rows = [f"{day},NA,{x}" for x, day in enumerate(days)]
    panel = read(["day,land,x", *rows, *(f"{day},DE,9" for day in days[1:])])
    assert (panel.ids, panel.edges.tolist(), panel.offsets.tolist()) == (
        [("DE",), ("NA",)],
        [0, 4, 9],
        [1, 0],
    )
    assert_array_equal(panel.values[:, 0], [9, 9, np.nan, 9, 0, 1, 2, np.nan, 3])


def test_a_count_that_each_series_repeats_is_their_time(read):
    panel = read(["day,shop,x", *(f"{day},{shop},{day}" for day in (3, 2, 1) for shop in "ab")])
    assert (panel.ids, panel.values.flatten().tolist()) == ([("a",), ("b",)], [1, 2, 3, 1, 2, 3])


def test_a_spelling_far_down_a_long_file_is_still_noticed(read):
    lines = ["t;x", *(f"{step};{step}" for step in range(700))]
    assert read([*lines, "700;1,5"]).values[-1].item() == 1.5
    with pytest.raises(ValueError, match=r"line 702: '1.500' .* ambiguous"):
        read([*lines, "700;1.500"])


@pytest.mark.parametrize(
    ("lines", "names", "rows"),
    [
        (["0,1", "0.5,7", "1.5,8"], ["0", "1"], 2),
        (["0,1", "5,7", "3,8"], ["column 1", "column 2"], 3),
        (["10m wind,2m_heat", "5,7", "3,8"], ["10m wind", "2m_heat"], 2),
        (["5 Jan 2024,7", "6 Jan 2024,8"], ["column 2"], 2),
        (["Report", "", "Sales 2024", "5", "3"], ["Sales 2024"], 2),
    ],
)
def test_a_first_row_with_digits_is_told_from_data(read, lines, names, rows):
    panel = read(lines)
    assert (panel.columns.targets, len(panel.values)) == (names, rows)


@pytest.mark.parametrize("keys", [None, ["shop", "item"]])
def test_several_columns_may_name_a_series(read, keys):
    series = {("a", "pen"): 1, ("b", "ink"): 3, ("b", "pen"): 4, ("a", "ink"): 0}
    rows = [
        f"{t},{shop},{item},{shop}land,{x}" for t in (1, 2) for (shop, item), x in series.items()
    ]
    panel = read(["t,shop,item,land,x", *rows], id=keys)
    assert (panel.columns.keys, panel.columns.ignored) == (["shop", "item"], ["land"])
    assert panel.ids == sorted(series)
    assert panel.values.flatten().tolist() == [0, 0, 1, 1, 3, 3, 4, 4]


def test_an_accent_stored_two_ways_names_one_series(read):
    panel = read(["t,shop,x", "1,café,1", "2,cafe\u0301,2", "1,bar,3", "2,bar,4"], id="shop")
    assert (panel.ids, panel.values.flatten().tolist()) == ([("bar",), ("café",)], [3, 4, 1, 2])
