"""The live view's prompt for a setting: a param, or anything else that `--set` takes."""

from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.suggester import SuggestFromList
from textual.widgets import Input, Static

from rulesim.diagnostics import InputError
from rulesim.language.ir.const_eval import range_text
from rulesim.language.ir.declared_tables import Cell
from rulesim.report.console import line, text
from rulesim.runtime.values import drawn_text, text_of
from rulesim.scenario.loading import with_settings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.setting import Setting

_MOST_LISTED = 8
# Completion offers the cells of this many rows of a table. Those of later rows can still be typed.
_ROWS_OFFERED = 1000


class ParamPrompt(ModalScreen[Setting | None]):
    """A line to type `NAME=VALUE` in, below a list of the params and table cells that match.

    It closes with a `Setting` that the scenario accepts, or with None if it is cancelled.
    """

    CSS = """
    ParamPrompt { align: left bottom; background: transparent; }
    Vertical { height: auto; background: #232831; padding: 0 1; }
    Input, Input:focus { border: none; height: 1; padding: 0; }
    Static { text-wrap: nowrap; text-overflow: clip; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("tab", "complete", priority=True),
    ]

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self._scenario, self._hints = scenario, Static()
        self._names = list(scenario.model.params) + [
            Cell(column, row).name
            for table in scenario.model.tables
            for row in range(min(len(table.values), _ROWS_OFFERED))
            for column in table.columns.values()
        ]
        self._input = Input(
            placeholder="NAME=VALUE; Tab completes, Enter applies it, Esc closes",
            suggester=SuggestFromList([f"{name}=" for name in self._names]),
            select_on_focus=False,
        )

    def compose(self) -> ComposeResult:
        yield Vertical(self._hints, self._input)

    def on_mount(self) -> None:
        self.on_input_changed()

    def _typed_setting(self) -> Setting | None:
        """Return the setting that has been typed, or None until there is a name and an `=`."""
        setting = Setting.from_text(self._input.value)
        return setting and replace(setting, value=setting.value.strip())

    def _matching_names(self) -> list[str]:
        """Return the names that contain the typed name: an exact match first, then prefixes."""
        setting = self._typed_setting()
        typed = setting.name if setting else self._input.value.strip()
        names = [name for name in self._names if typed in name]
        return sorted(names, key=lambda name: (name != typed, not name.startswith(typed)))

    def action_complete(self) -> None:
        if not self._typed_setting() and (names := self._matching_names()):
            self._input.value = f"{names[0]}="
            self._input.cursor_position = len(self._input.value)

    def on_input_changed(self) -> None:
        """List the matching params, each with its value, its range and its doc comment."""
        names, rows = self._matching_names(), []
        for param in filter(None, map(self._scenario.model.param, names[:_MOST_LISTED])):
            has_range = (param.low, param.high) != (None, None)
            unit = self._scenario.model.unit_of(param.name)
            bounds = f" in {range_text(param.low, param.high, unit)}" if has_range else ""
            value = f" = {text_of(self._scenario.value_of(param.name), unit=unit)}"
            if (draws := self._scenario.draws) and param.name in draws.columns:
                value = f", {drawn_text(draws.columns[param.name], unit)}"
            rows.append(line((param.name, "bold"), value, (f"{bounds}  {param.doc}", "dim")))
        if len(names) > _MOST_LISTED:
            rows.append(text(f"… and {len(names) - _MOST_LISTED} more", "dim"))
        self._hints.update(Text("\n").join(rows))

    def on_input_submitted(self) -> None:
        """Close with the setting if it is valid, or show its error. Complete a bare name."""
        if not (setting := self._typed_setting()):
            self.action_complete()
            return
        try:
            with_settings(self._scenario, [setting])
        except InputError as error:
            first = error.diagnostics[0]
            self._hints.update(line(("error: ", "bold red"), f"{first.message}  {first.label}"))
        else:
            self.dismiss(setting)
