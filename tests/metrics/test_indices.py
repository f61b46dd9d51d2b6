import pytest

from duet_engine.metrics.cells import Subset, cells_of
from duet_engine.metrics.indices import PENDING, ScoredCell, indices
from duet_engine.metrics.seeds import paired_difference, spread


def subset(text):
    domain, span = text.split()
    first, last = map(int, span.split(":"))
    return Subset(domain, tuple(map(str, range(first, last + 1))))


def has(domain, name):
    return domain not in ("watercolor", "comic") or int(name) <= 6


# Table S1: for each task, its cell and then the unseen cells. The old cells are all earlier tasks' own.
TABLE_S1 = [
    [["voc 1:10"], ["clipart 11:20", "voc 11:20", "clipart 1:10"]],
    [
        ["watercolor 1:3"],
        ["comic 4:6", "watercolor 4:6", "comic 1:3"],
        ["clipart 7:13", "watercolor 4:6", "comic 1:3", "clipart 1:6"],
        ["voc 14:20", "watercolor 4:6", "comic 1:3", "clipart 1:6", "voc 1:13"],
    ],
    [["day 1:4"], ["night 5:7", "day 5:7", "night 1:4"]],
    [["night 1:2"], ["day 3:4", "night 3:4", "day 1:2"], ["fog 5:7", "night 3:4", "day 1:2", "fog 1:4"]],
]


@pytest.mark.parametrize("rows", TABLE_S1)
def test_the_cell_rule_gives_table_s1(rows):
    tasks = [subset(row[0]) for row in rows]
    cells = cells_of(tasks, has)
    for number, row in enumerate(rows, 1):
        found = {
            role: [cell.subset for cell in cells if (cell.task, cell.role) == (number, role)]
            for role in ("new", "old", "unseen")
        }
        assert found == {
            "new": [tasks[number - 1]],
            "old": tasks[: number - 1],
            "unseen": [subset(text) for text in row[1:]],
        }


def test_a_recurring_domain_has_one_unseen_cell_without_what_it_trained_on():
    cells = cells_of([subset(text) for text in ("a 1:1", "b 2:2", "a 3:3", "b 4:4")], has)
    assert [cell.subset for cell in cells if (cell.task, cell.role) == (4, "unseen")] == [
        ("a", ("2",)),
        ("b", ("1", "3")),
    ]


def test_classes_a_domain_lacks_are_dropped():
    cells = cells_of([subset("comic 1:3"), subset("voc 5:9")], has)
    assert [cell.subset for cell in cells if cell.role == "unseen"] == [subset("comic 5:6"), subset("voc 1:3")]


def scored(first, old, new, unseen_clipart, unseen_voc, references=(73.9, 47.1)):
    cells = cells_of([subset("voc 1:10"), subset("clipart 11:20")], has)
    values = [(first, None), (new, None), (old, first), (unseen_voc, references[0]), (unseen_clipart, references[1])]
    return [ScoredCell(cell, *pair) for cell, pair in zip(cells, values, strict=True)]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ((80.4, 0.60, 36.70, 1.02, 17.40), (0.75, 12.86, 6.81)),
        ((80.4, 58.40, 3.96, 28.60, 5.00), (72.64, 33.74, 53.19)),
        ((80.4, 55.20, 20.60, 30.50, 16.70), (68.66, 43.68, 56.17)),
        ((80.4, 70.30, 8.45, 33.80, 12.80), (87.44, 44.54, 65.99)),
    ],
)
def test_the_indices_give_table_s7(columns, expected):
    assert list(indices(scored(*columns), 2).values.values()) == pytest.approx([*expected, columns[2]], abs=0.02)


def test_ratios_are_not_clamped():
    assert indices(scored(40, 60, 1, 1, 1), 2).values["avg_ri"] == 150


def test_pending_and_undefined_are_none_with_a_reason():
    pending = indices(scored(80, 40, 5, 5, 5, (None, 50)), 2)
    assert (pending.values["avg_ri"], pending.values["rai"], pending.reasons) == (
        50,
        None,
        {"avg_gi": PENDING, "rai": PENDING},
    )
    assert "scored 0" in indices(scored(0, 0, 5, 5, 5), 2).reasons["rai"]
    one_domain = [ScoredCell(cell, 50, 50) for cell in cells_of([subset("a 1:1"), subset("a 2:2")], has)]
    assert "no domain has unseen classes" in indices(one_domain, 2).reasons["avg_gi"]


def test_spread_and_paired_interval_by_hand():
    assert spread([1, None, 3]) == (2, pytest.approx(2**0.5), 2)
    gap = paired_difference({0: 11, 1: 22, 2: 33, 3: 9}, {0: 10, 1: 20, 2: 30, 4: 0})
    assert gap == (2, pytest.approx(4.302653 / 3**0.5), 3)
