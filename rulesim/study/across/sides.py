"""Gives the versions of a diff more settings, as if those had followed its `--set`.

So the settings hold on both sides, and from tick 0 even with `--at`. They come before a version's
own changes, so that `--change hp+=10` adds to whatever value they give `hp`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from rulesim.scenario.loading import with_settings
from rulesim.scenario.scenario import Checkpoint, Scenario
from rulesim.scenario.settings.paths import Scope, SettingPath, is_within
from rulesim.scenario.settings.setting import LENGTHS, SAVED, Setting
from rulesim.scenario.settings.varying import same_duration
from rulesim.storage.loading import future_of, own_settings, past_at, without_past
from rulesim.study.diff.running import naming_side, title_of_after
from rulesim.study.diff.variants import keeping_duration


@dataclass
class Sides:
    """The version before, and the versions after by name. Only variants have names."""

    before: Scenario
    afters: Mapping[str, Scenario]

    @property
    def after(self) -> Scenario:
        """The version after, or the first variant."""
        return next(iter(self.afters.values()))

    @property
    def by_title(self) -> dict[str, Scenario]:
        """Every version, by what messages call it."""
        afters = {title_of_after(name): side for name, side in self.afters.items()}
        return {"the version before": self.before} | afters

    def with_settings(self, settings: Sequence[Setting]) -> "Sides":
        """Return the versions with these settings in each."""
        if not settings:
            return self
        setter = _Setter(settings)
        with naming_side("the version before"):
            before = setter.applied(self.before, self.before)
        afters = {}
        for name, side in self.afters.items():
            with naming_side(title_of_after(name)):
                changes = changes_in(side, self.before)
                afters[name] = keeping_duration(before, setter.applied(side, self.before), changes)
        return Sides(before, afters)


def changes_in(side: Scenario, before: Scenario) -> list[Setting]:
    """Return the settings that one version has and the version before lacks, as `--change` gives.

    A `--duration` that only makes up for another `dt` is none of them.
    """
    shared, changes = list(before.request.settings), []
    for each in side.request.settings:
        if each in shared:
            shared.remove(each)
        elif each.flag != SAVED and not each.is_for_the_run:
            changes.append(each)
    return changes


def as_written(settings: Iterable[Setting]) -> list[Setting]:
    """Return plain settings with their operators put back, so that they are computed again."""
    sources = (each.written or each for each in settings)
    return [next(same) for _, same in groupby(sources, id)]


def with_changes_as_written(side: Scenario, before: Scenario) -> Scenario:
    """Return a version whose request has its changes' operators, for a manifest to keep them."""
    changes = set(map(id, changes_in(side, before)))
    own = (each if id(each) in changes else replace(each, written=None) for each in _settings(side))
    return replace(side, request=replace(side.request, settings=as_written(own)))


def _settings(side: Scenario) -> list[Setting]:
    return list(side.request.settings)


def is_length(path: SettingPath) -> bool:
    """Return whether a path is the run's `ticks` or `duration`, which replace each other."""
    return path.scope is Scope.RUN and path.base in LENGTHS


def replaces(path: SettingPath, other: SettingPath) -> bool:
    """Return whether a value for `path` replaces all that was given to `other`."""
    return is_within(other.name, path.name) or (is_length(path) and is_length(other))


def overlap(side: Scenario, first: Setting, second: Setting) -> bool:
    """Return whether two settings give values to the same thing, or to a whole and its part."""
    firsts, seconds = side.paths.paths_of(first), side.paths.paths_of(second)
    return any(replaces(a, b) or replaces(b, a) for a in firsts for b in seconds)


class _Setter:
    """Applies some settings to versions. Those that shared a checkpoint still do afterwards."""

    def __init__(self, settings: Sequence[Setting]) -> None:
        self._settings, self._checkpoints = settings, dict[Checkpoint, Checkpoint]()

    def applied(self, side: Scenario, before: Scenario) -> Scenario:
        """Return one version with the settings, which come before its changes from `before`."""
        past = side.request.past
        if past and not past.world:
            return self._from_the_start(side, past)
        own, place = _settings(side), self._place_in(side, before)
        start = replace(side, request=replace(side.request, settings=own[:place]))
        later = self._again(side, own[place:])
        return with_settings(start, [*self._settings, *later, *self._same_duration(side)])

    def _from_the_start(self, side: Scenario, past: Checkpoint) -> Scenario:
        """Return a continuation from `--at` whose shared history has the settings too."""
        earlier = past.scenario
        if past not in self._checkpoints:
            self._checkpoints[past] = past_at(self.applied(earlier, earlier), f"{past.time}s")
        request, later = without_past(side.request), own_settings(past, side)
        shared = request.settings[: len(request.settings) - len(later)]
        start = replace(side, request=replace(request, settings=shared))
        whole = with_settings(start, [*self._settings, *self._same_duration(side)], anew=True)
        return future_of(self._checkpoints[past], whole, self._again(side, later))

    def _place_in(self, side: Scenario, before: Scenario) -> int:
        """Return how many of a version's settings come first.

        Those are all before its first change, and any other that would replace a new setting.
        """
        own, changes = _settings(side), set(map(id, changes_in(side, before)))
        first = next((at for at, each in enumerate(own) if id(each) in changes), len(own))
        rivals = (
            at
            for at, each in enumerate(own[first:], first + 1)
            if each.flag == SAVED
            or (not (id(each) in changes or each.is_for_the_run) and self._overlaps(side, each))
        )
        return max(rivals, default=first)

    def _again(self, side: Scenario, later: list[Setting]) -> list[Setting]:
        """Return the settings to apply after the new ones, without a length that those replace."""
        return as_written(e for e in later if not (e.is_for_the_run and self._overlaps(side, e)))

    def _overlaps(self, side: Scenario, setting: Setting) -> bool:
        return any(overlap(side, setting, each) for each in self._settings)

    def _same_duration(self, side: Scenario) -> list[Setting]:
        return same_duration(side, side.config.dt, self._settings)
