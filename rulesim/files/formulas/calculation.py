"""Calculates the formulas that depend on a changed cell, and those saved without a value.

Only the formulas that depend on a changed cell go to the engine. All others keep their saved
values. The engine is trusted only if it first reproduces the saved value of each of those formulas.
"""

import math
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from rulesim.diagnostics import Address
from rulesim.files.formulas.book import FormulaBook
from rulesim.files.formulas.engine import Engine
from rulesim.files.formulas.graph import FormulaGraph
from rulesim.files.formulas.rewriting import UNSUPPORTED
from rulesim.files.number_formats import Raw, cell_text
from rulesim.files.workbook_format import CIRCULAR_FORMULA, UNSAVED_FORMULA
from rulesim.fork_safety import delaying_forks


@dataclass
class Untrusted(Exception):
    """The formula of `cell` cannot be recalculated. `cause` says why, for the user."""

    cell: Address
    cause: str


def calculate_unsaved(book: FormulaBook, cells: Collection[Address]) -> dict[Address, Raw]:
    """Return the values of these formulas. Those that cannot be calculated are left out."""
    unsaved = {cell: book.formulas[cell] for cell in cells if cell in book.formulas}
    graph = FormulaGraph(replace(book, formulas=unsaved), unsaved)
    usable = [cell for cell, formula in graph.formulas.items() if not formula.refusal]
    engine = Engine(book.sizes, graph.formulas, inputs := graph.inputs(usable))
    results = engine.results(unsaved)
    # What reads a cell that has no value has none either, even if `IFERROR` gives it one.
    circular = {cell for cell, value in results.items() if value == CIRCULAR_FORMULA}
    failed = {cell for cell, value in (inputs | results).items() if value == UNSAVED_FORMULA}
    failed |= engine.refusals.keys()
    failed |= graph.dependents(failed)
    results |= dict.fromkeys(graph.dependents(circular), CIRCULAR_FORMULA)
    return {cell: value for cell, value in results.items() if cell not in failed}


def _agree(saved: Raw, result: Raw) -> bool:
    """Tell whether a result is the saved value, apart from its last digits."""
    if isinstance(saved, str) or isinstance(result, str):
        is_error = all(str(each).startswith("#") for each in (saved, result))
        return saved == result or (is_error and result not in (CIRCULAR_FORMULA, UNSAVED_FORMULA))
    return math.isclose(saved or 0, result or 0, rel_tol=1e-9, abs_tol=1e-12)


class Recalculation:
    """The formulas that depend on some cells, ready for any new values of those cells.

    Making one raises `Untrusted`. Either method may raise `OSError`, with the cause for the user.
    """

    def __init__(
        self, graph: FormulaGraph, changed: Collection[Address], reached: set[Address]
    ) -> None:
        """`reached` has the formulas that depend on the `changed` cells, and none of those."""
        book, self._lock = graph.book, threading.Lock()
        self._formulas = {cell: graph.formulas[cell] for cell in sorted(reached)}
        for cell, formula in self._formulas.items():
            if formula.refusal:
                raise Untrusted(cell, formula.refusal)
        inputs = graph.inputs(reached)
        self._engine = Engine(book.sizes, self._formulas, inputs)
        for cell, cause in self._engine.refusals.items():
            raise Untrusted(cell, cause)
        results = self._engine.results(self._formulas)
        if wrong := [
            cell for cell, value in results.items() if not self._is_saved(book, cell, value)
        ]:
            # Report the first cause, not a formula that is wrong only because it reads another.
            downstream = graph.dependents(wrong)
            cell = next((each for each in wrong if each not in downstream), wrong[0])
            if results[cell] == CIRCULAR_FORMULA:
                raise Untrusted(cell, "it has a circular reference")
            if results[cell] == UNSAVED_FORMULA:
                raise Untrusted(cell, UNSUPPORTED)
            ours, saved = (cell_text(v, book.unit(cell)) for v in (results[cell], book.value(cell)))
            cause = f"rulesim computes {ours or 'nothing'}, but it was saved as {saved or 'empty'}"
            raise Untrusted(cell, cause)
        # The texts that the formulas may compare a changed cell with.
        texts = (each for formula in self._formulas.values() for each in formula.texts)
        words = (v for cell, v in inputs.items() if isinstance(v, str) and cell not in changed)
        self.texts = list(dict.fromkeys([*texts, *words]))

    @staticmethod
    def _is_saved(book: FormulaBook, cell: Address, result: Raw) -> bool:
        saved, unit = book.value(cell), book.unit(cell)
        is_close = _agree(None if saved == "" else saved, result)
        return is_close or cell_text(saved, unit) == cell_text(result, unit)

    def results(self, values: Mapping[Address, Raw]) -> dict[Address, Raw]:
        """Return each formula's value, given a new value for every one of the changed cells."""
        with delaying_forks(), self._lock:
            self._engine.set(values)
            return self._engine.results(self._formulas)
