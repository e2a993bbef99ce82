"""The fast splitter of large files must agree with the `csv` module."""

import csv
import io
import random

import pytest

from rulesim.tabular.large_csv import split_large_csv

PIECES = ["", "a", "7", "1.5", " ", "é", "龍", "abcdefgh", "x" * 41, ",", ";", '"', "\n"]


def random_table(luck, pieces):
    width, is_ragged = luck.randint(1, 5), luck.random() < 0.5
    return [
        [
            "".join(luck.choices(pieces, k=luck.randint(0, 3)))
            for _ in range(luck.randint(1, width) if is_ragged else width)
        ]
        for _ in range(luck.choice([1, 3, 400]))
    ]


@pytest.mark.parametrize("seed", range(60))
def test_it_gives_back_the_cells_and_lines_that_were_written(seed):
    luck = random.Random(seed)
    rows = random_table(luck, luck.sample(PIECES, 6))
    file, separator, lines = io.StringIO(), luck.choice(",;\t"), []
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    for row in rows:
        lines.append(file.getvalue().count("\n") + 1)
        writer.writerow(row)
    text = file.getvalue()[: luck.choice([None, -1])]
    columns, found_lines = split_large_csv(text, separator, 10**6, '"' in text)
    assert list(found_lines) == lines
    for index, column in enumerate(columns):
        assert column.tolist() == ["".join(row[index : index + 1]).strip() for row in rows]
    assert len(columns) == max(map(len, rows))


def test_many_distinct_texts_keep_their_rows():
    texts = [f"{number * 7919 % 50_000:x}" * (1 + number % 3) for number in range(150_000)]
    (column,), _ = split_large_csv("\n".join(texts), ",", 10**6, has_quotes=False)
    assert column.tolist() == texts and len(column.values) == len(set(texts))


@pytest.mark.parametrize(
    "text", ['a,5" nail\nb,2', 'a,5" nail\nb,2" nail', '"Iron" wave,1', "a\0,1"]
)
def test_an_unusual_file_is_left_to_the_csv_module(text):
    assert split_large_csv(text, ",", 10**6, '"' in text) is None
