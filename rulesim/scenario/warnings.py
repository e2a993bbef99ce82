"""Gathers the warnings about a loaded scenario: from its rules, spawns, changes and checkpoint."""

from fractions import Fraction

from rulesim.diagnostics import Code, Diagnostic, in_reading_order, listed
from rulesim.language.check.lints.rounding import unforgiving_roundings
from rulesim.language.check.lints.unused import unused
from rulesim.scenario.missing_units import missing_unit_warnings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.schema import SimConfig
from rulesim.scenario.settings.paths import is_within
from rulesim.scenario.settings.setting import SAVED


def run_warnings(scenario: Scenario) -> list[Diagnostic]:
    """Return the warnings that may affect the result, which every run shows."""
    return [
        *scenario.model.warnings,
        *scenario.spawns.warnings,
        *rounding_warnings(scenario),
        *missing_unit_warnings(scenario),
        *checkpoint_warnings(scenario),
        *_draws_warnings(scenario),
        *_partial_tick_warnings(scenario.config),
    ]


def all_warnings(scenario: Scenario) -> list[Diagnostic]:
    """Return what `rulesim check` shows: the warnings of a run, and lints such as unused params."""
    return in_reading_order(
        [
            *run_warnings(scenario),
            *unused(scenario.model, set[object](scenario.spawns.behaviors)),
            *unforgiving_roundings(scenario.model),
            *_after_the_end_warnings(scenario),
        ]
    )


def rounding_warnings(scenario: Scenario) -> list[Diagnostic]:
    """Return a warning for each setting or timed change whose operator rounding has undone."""
    settings = [*scenario.file_settings, *scenario.request.settings]
    found = [each.rounded_away for each in settings] + [c.rounded_away for c in scenario.changes]
    return list(filter(None, found))


def checkpoint_warnings(scenario: Scenario) -> list[Diagnostic]:
    """Return a warning for each edit that has no effect, as the run continues from a checkpoint."""
    if not (checkpoint := scenario.request.past):
        return []
    from rulesim.scenario.checkpoints.future_warnings import ineffective_edits

    return ineffective_edits(checkpoint, scenario)


def _draws_warnings(scenario: Scenario) -> list[Diagnostic]:
    """Return the warnings about the file of draws, and one for each `--set` that replaces some."""
    if not (file := scenario.draws_file):
        return []
    found = list(file.table.warnings)
    if (past := scenario.request.past) and past.world and scenario.draws:
        message = "the saved run has changed `{}`, so that value is used instead of its draws"
        changed = [name for name in file.paths if any(is_within(name, n) for n in past.changed)]
        found += [Diagnostic(Code.UNUSED, message.format(name)) for name in changed]
    for each in scenario.request.settings:
        # A version's own change is listed among the edits of its diff.
        if each.flag in (SAVED, "--change") or each.with_operator.operator:
            continue
        paths = scenario.paths.paths_of(each)
        if names := [f"`{n}`" for n in file.paths if any(is_within(n, p.name) for p in paths)]:
            message = f"this replaces the draws of {listed(names)}, for every seed"
            help = "to start from each seed's draw, write `*=` or `+=`"
            found.append(Diagnostic(Code.UNUSED, message, each.entry.span, help=help))
    return found


def _partial_tick_warnings(config: SimConfig) -> list[Diagnostic]:
    """Return a warning if the run's `duration` ends within a tick."""
    if config.end % config.dt == 0:
        return []
    end, tick_end = (f"{float(t):.12g} s" for t in (config.end, config.last_tick * config.dt))
    message = f"{end} is not a whole number of ticks, so the ticks run to {tick_end}"
    notes = [f"no event, spawn or change happens after {end}"]
    help = "make `duration` a multiple of `dt`"
    return [Diagnostic(Code.TIED_TO_TICKS, message, notes=notes, help=help)]


def _after_the_end_warnings(scenario: Scenario) -> list[Diagnostic]:
    """Return a warning for each change or spawn that is timed after the end of the run."""

    def is_late(at: Fraction) -> bool:
        return at > scenario.config.end

    # All the changes of one `[[change]]` table have the same span.
    spans = list(dict.fromkeys(each.span for each in scenario.changes if is_late(each.at)))
    for rows in scenario.spawns:
        spans += map(rows.place, rows.at.rows_where(is_late))
    return [Diagnostic(Code.UNUSED, "the run ends before this happens", span) for span in spans]
