"""A setting: one `NAME=VALUE`, from a flag, from Python or from a table in a scenario file.

A setting is kept as it was written. `paths.py` computes what its name refers to, and only then can
its value be read.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rulesim.diagnostics import Diagnostic, Source, Span
from rulesim.language.ir.model import CheckedModel
from rulesim.language.value_readers import OTHERS
from rulesim.scenario.entries import Entry, entry_at

# The two ways to say how long a run is. Giving one drops the other.
LENGTHS = ("ticks", "duration")
# The `flag` of a setting that carries a param's value over from a checkpoint. It is ignored if the
# rules that continue from the checkpoint lack that param.
SAVED = "saved"


@dataclass(frozen=True)
class Setting:
    """A name, such as `hero.hp` or `Card.*.cost`, with the value that is written for it."""

    name: str
    value: Any
    # How it was given, for messages: `--set`, `--ticks` and so on.
    flag: str = "--set"
    # `+`, `-` or `*` for `+=`, `-=` or `*=`, and empty for a plain `=`.
    operator: str = ""
    # Where it is written, if that is in a file.
    origin: Entry | None = field(default=None, compare=False)
    # Whether it is one of the settings that a wildcard, as in `*.reach=2`, was replaced by.
    is_from_wildcard: bool = field(default=False, compare=False)
    # Whether it is the default length, given as a duration because `dt` has changed.
    is_default_length: bool = field(default=False, compare=False)
    # The warning to show if it comes from an operator whose effect rounding has undone.
    rounded_away: Diagnostic | None = field(default=None, compare=False)
    # The setting with an operator or a wildcard that this one was computed from.
    written: "Setting | None" = field(default=None, compare=False, repr=False)

    @staticmethod
    def parse(key: str, value: Any, flag: str = "--set") -> "Setting":
        """Make a setting from what a user wrote before the `=`, which may end with an operator."""
        key = key.strip()
        name = key[:-1].strip()
        # The star of `weights.*` is a wildcard, and belongs to the name.
        if name and key.endswith(("+", "-", "*")) and not key.endswith(".*"):
            return Setting(name, value, flag, operator=key[-1])
        return Setting(key, value, flag)

    @staticmethod
    def from_text(text: str, flag: str = "--set") -> "Setting | None":
        """Make a setting from `NAME=VALUE`. Return None if the name or the `=` is missing.

        The value keeps its spaces, since a manifest stores it as it was typed.
        """
        key, equals, value = text.partition("=")
        return Setting.parse(key, value, flag) if equals and key.strip() else None

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Setting":
        """Make a setting from what `json` gave."""
        setting = Setting.parse(str(stored["name"]), stored["value"], str(stored["flag"]))
        written = stored.get("written")
        return replace(setting, written=Setting.from_json(written)) if written else setting

    @staticmethod
    def in_file(key: str, entry: Entry) -> "Setting":
        """Make a setting from a key of a scenario's table, and the entry under that key."""
        return replace(Setting.parse(key, entry.plain), origin=entry)

    @property
    def key(self) -> str:
        """What stands before the `=`: the name, followed by the operator."""
        return self.name + self.operator

    @property
    def entry(self) -> Entry:
        """The value with its place, in a file or else in a command line made up for messages."""
        if self.origin:
            return self.origin
        lead = f"{self.flag} " if self.is_for_the_run else f"{self.flag} {self.key}="
        text = f"{lead}{self.value}".replace("\n", " ")
        source = Source(Path("command line"), "command line", text)
        key_start = len(self.flag) + 1
        key = None if self.is_for_the_run else Span(source, key_start, key_start + len(self.name))
        return entry_at(self.value, Span(source, len(lead), len(text)), key)

    @property
    def is_for_the_run(self) -> bool:
        """Whether it has a flag of its own, such as `--ticks`. It then never means a param."""
        return self.flag == f"--{self.key}"

    def sets_length(self, model: CheckedModel) -> bool:
        """Return whether it gives the run's `ticks` or `duration`, not a param of that name."""
        is_a_param = self.name in model.params and not self.is_for_the_run
        return self.key in LENGTHS and not is_a_param

    @property
    def with_operator(self) -> "Setting":
        """The setting with the operator that it was computed from, if it had one."""
        written = self.written
        return replace(written, name=self.name) if written and written.operator else self

    def json(self, with_operator: bool = False) -> dict[str, Any]:
        """Return the setting as a manifest stores it, and if asked, what it was computed from."""
        stored = {"name": self.key, "value": self.value, "flag": self.flag}
        is_worked_out = with_operator and self.with_operator is not self
        return stored | {"written": self.with_operator.json()} if is_worked_out else stored


def table_settings(
    table: Entry, is_value: Callable[[str, Collection[str]], bool], in_written_order: bool = False
) -> list[Setting]:
    """Return the settings in a TOML table, such as `[params]`.

    TOML reads `north.reach = 12` as a table inside a table, so inner tables are joined back into
    dotted names. An inner table is instead one setting's value, as in `odds = { rare = 5 }`, if
    `is_value` is true of its name and its keys. TOML also groups the keys that share a first word,
    which `in_written_order` undoes.
    """

    def walk(key: str, entry: Entry, position: int) -> Iterator[tuple[int, Setting]]:
        inner = entry.value if isinstance(entry.value, dict) else None
        if inner is None or is_value(key, inner):
            yield position, Setting.in_file(key, entry)
            return
        if OTHERS in inner and not isinstance(inner[OTHERS].value, dict):
            # In `{ fire = 3, "*" = 1 }` the star stands for the others, so it is applied first.
            yield position, Setting.in_file(f"{key}.{OTHERS}", inner[OTHERS])
            inner = {name: each for name, each in inner.items() if name != OTHERS}
        for name, each in inner.items():
            yield from walk(f"{key}.{name}", each, each.key_span.start)

    found = [
        pair for key, each in table.value.items() for pair in walk(key, each, each.key_span.start)
    ]
    if in_written_order:
        found.sort(key=lambda pair: pair[0])
    return [setting for _, setting in found]
