"""After a random edit, a wait is found where it has gone, or is not found. It is never mistaken."""

import copy
import random

import pytest

from rulesim.runtime.snapshots.outlines import outlines_of
from rulesim.runtime.snapshots.wait_matching import _shared, matching_waits

HEAD = "var n: int\nvar r: resource\nvar s: resource\nevent Go\n"


class Program:
    """Hooks as a tree of [text, block] lists. A comment after each wait says which it is."""

    def __init__(self, seed):
        self.rng, self.last_number = random.Random(seed), 0
        self.hooks = [self.hook() for _ in range(self.rng.randint(1, 3))]

    def new_number(self):
        self.last_number += 1
        return self.last_number

    def hook(self):
        where = self.rng.choice(["", f" where n > {self.new_number()}"])
        return [f"on Go{where}:", [self.wait(), *self.block(2)]]

    def wait(self):
        return [f"wait {self.rng.choice([1, 1, 2])}s  # {self.new_number()}", []]

    def step(self):
        return [f"n += {self.new_number()}", []]

    def block(self, depth):
        """Each wait is followed by a step of its own, which is what tells it from the others."""
        made = [self.step()]
        for _ in range(self.rng.randint(0, 2)):
            number = self.new_number()
            heads = [f"if n == {number}:", "while true:", f"using {self.rng.choice('rs')}:"]
            if depth and self.rng.random() < 0.5:
                head = self.rng.choice(heads)
                made.append([f"{head}  # {number}", self.block(depth - 1)])
            else:
                made += [self.wait(), self.step()]
        return made

    def edit(self):
        rng, blocks = self.rng, [block for _, block in self.hooks]
        for block in blocks:
            blocks += [inner for _, inner in block if inner]
        block = rng.choice(blocks)
        at = rng.randrange(len(block))
        match rng.choice(
            ["tune", "add", "add wait", "cut", "wrap", "swap", "add hook", "cut hook"]
        ):
            case "tune":
                for line in (line for each in blocks for line in each if rng.random() < 0.5):
                    line[0] = line[0].replace("wait 1s", "wait 3s")
            case "add":
                block.insert(at, self.step())
            case "add wait":
                block[at:at] = [self.step(), self.wait(), self.step()]
            case "cut" if len(block) > 1:
                del block[at]
            case "wrap":
                block[at:] = [[f"if n < {self.new_number()}:", block[at:]]]
            case "swap":
                rng.shuffle(self.hooks)
            case "add hook":
                self.hooks.insert(rng.randint(0, len(self.hooks)), self.hook())
            case "cut hook" if len(self.hooks) > 1:
                del self.hooks[rng.randrange(len(self.hooks))]

    def text(self, block=None, depth=0):
        return "".join(
            f"{'    ' * depth}{line}\n{self.text(inner, depth + 1)}"
            for line, inner in (self.hooks if block is None else block)
        )


def waits_of(model, program):
    """Return the lines of the outline, and the number in each wait's comment by its index."""
    source = HEAD + program.text()
    outline = outlines_of(model(source)._scenario.model).get("on Go")
    points, lines = outline.points if outline else {}, source.splitlines()
    numbers = {at: lines[p.wait.span.line - 1].split("# ")[1] for at, p in points.items()}
    return tuple(outline.lines if outline else ()), numbers


def test_a_wait_is_never_mistaken_and_seldom_lost(model, request):
    kept = found = 0
    for seed in range(request.config.getoption("--programs") or 120):
        before = Program(seed)
        after = copy.deepcopy(before)
        after.edit()
        (old, was), (new, now) = waits_of(model, before), waits_of(model, after)
        pairs = matching_waits(old, new)
        assert all(was[i] == now[j] for i, j in pairs.items()), (before.text(), after.text())
        kept, found = kept + len({*was.values()} & {*now.values()}), found + len(pairs)
    assert found > 0.97 * kept, (found, kept)


@pytest.mark.parametrize(
    ("first", "second", "length"),
    [("", "ab", 0), ("abcbdab", "bdcaba", 4), ("xmjyauz", "mzjawxu", 4), ("aaa", "aaaa", 3)],
)
def test_the_longest_common_subsequence(first, second, length):
    assert _shared(first, second) == _shared(second, first) == length
