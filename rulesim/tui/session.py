"""The state of the live view, and the actions behind its keys. Nothing here knows of widgets.

A session shows one scenario, or two versions in step, each of which is a *side*. A `Playback` runs
the sides' worlds, and a `Still` is a copy of all that is shown of one world at one moment.
"""

import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from rulesim.diagnostics import Diagnostic, InputError
from rulesim.runtime.values import EntityId
from rulesim.scenario.loading import with_settings
from rulesim.scenario.scenario import Scenario
from rulesim.scenario.settings.paths import Scope
from rulesim.scenario.settings.setting import Setting
from rulesim.storage.loading import WORLD
from rulesim.study.execution.execution import Execution
from rulesim.study.playback import Playback, Still
from rulesim.tui.file_watcher import FileWatcher

# Playing starts in real time, but at no fewer ticks a second than this.
_TICKS_A_SECOND = 10.0
# A run that would last longer than `_LONGEST_S` is sped up, to at most 240 ticks a second.
_LONGEST_S, _FASTEST_AT_FIRST = 300, 240.0
_SPEED_RANGE = 0.25, 2.0**20
# A frame runs no more ticks than fit in this time, so that keys still get a prompt response.
_MOST_A_FRAME_S = 0.05
POLL_EVERY_S = 0.1


class Session:
    """Loads scenarios, plays them against the clock, and reloads them when their files change.

    `load` returns the scenario of each side, and `paths` are the files to watch until it has
    succeeded. The methods may be slow, so the view calls them on another thread, one at a time.
    """

    def __init__(
        self,
        load: Callable[[], Sequence[Scenario]],
        paths: Sequence[Path],
        execution: Execution,
    ) -> None:
        self._load, self._execution = load, execution
        self._watcher = FileWatcher(paths)
        self.playback: Playback | None = None
        # What to show of each side now.
        self.stills: list[Still] = []
        # The last still of the run before this one, whose curves are drawn for comparison.
        self.previous_run: Still | None = None
        self.errors: Sequence[Diagnostic] = ()
        # The settings that were made at the prompt, by their keys.
        self.changes: dict[str, Setting] = {}
        # For the status line: what a key has just done, or why it could not.
        self.message = ""
        # Whether a reload is to continue from the current worlds, and whether the last one did.
        self.keeps_world = self._was_kept = False
        self.selected: EntityId | None = None
        self.seed = self.load_count = 0
        # The scenario's own seed. A reload resets `seed` only if this has changed.
        self._scenario_seed = -1
        # The speed is in ticks a second.
        self.is_paused, self.speed = False, 0.0
        self._ticks_due = self._seconds_a_tick = 0.0
        self._played_at = self._polled_at = time.monotonic()

    def reload(self, may_keep: bool = True) -> None:
        """Load the scenarios again and restart, or put the reasons for failing in `errors`.

        If `keeps_world` and `may_keep` are both true, the new rules continue from the current
        worlds where they can.
        """
        try:
            *others, last = self._load()
            kept, message = self._continued_playback([*others, last]) if may_keep else (None, "")
            playback = kept or Playback([*others, self._with_changes(last)], self._execution)
        except InputError as error:
            self.errors = error.diagnostics
            self._watcher.mark_loaded((d.span.source.path for d in self.errors if d.span), True)
            return
        finally:
            self.load_count += 1
        self._watcher.mark_loaded(
            (p for each in playback.scenarios for p in each.files.sources), False
        )
        first = playback.scenarios[0].config.seed
        if not kept and first != self._scenario_seed:
            self.seed = self._scenario_seed = first
        if not self.playback or playback.dt != self.playback.dt:
            whole = float(playback.duration / playback.dt) / _LONGEST_S
            self.speed = max(float(1 / playback.dt), _TICKS_A_SECOND, min(whole, _FASTEST_AT_FIRST))
        self.playback, self.errors, self._was_kept = playback, (), False
        try:
            self.restart()
        except InputError as error:
            self.errors, self.playback = error.diagnostics, None
        self._was_kept, self.message = bool(kept), message

    def _continued_playback(self, scenarios: Sequence[Scenario]) -> tuple[Playback | None, str]:
        """Return a playback in which the scenarios continue from the current worlds, or None.

        The string is a message that says why, if keeping the worlds was wanted and failed.
        """
        if not (self.keeps_world and self.playback and self.playback.tick):
            return None, ""
        try:
            futures = self.playback.futures(scenarios)
            playback = Playback([*futures[:-1], self._with_changes(futures[-1])], self._execution)
            playback.start(self.seed)
        except InputError as error:
            return None, f"could not keep the world, so restarted: {error.diagnostics[0].message}"
        return playback, ""

    def _with_changes(self, scenario: Scenario) -> Scenario:
        """Return the scenario with the prompt's settings applied.

        A setting that the new rules refuse is dropped, since no edit to a file could fix it.
        """
        for key, setting in list(self.changes.items()):
            try:
                scenario = with_settings(scenario, [setting])
            except InputError:
                del self.changes[key]
        return scenario

    def change(self, setting: Setting) -> None:
        """Apply a setting to the last side, and reload. A new seed applies to both sides."""
        if not self.playback:
            return
        try:
            changed = with_settings(self.playback.scenarios[-1], [setting])
        except InputError as error:
            # A save has changed the model since the prompt checked the setting.
            self.message = error.diagnostics[0].message
            return
        if setting.name == "seed" and changed.paths.scope_of(setting.name) is Scope.RUN:
            self.restart(changed.config.seed - self.seed)
            return
        for key, earlier in list(self.changes.items()):
            both_set_length = all(each.sets_length(changed.model) for each in (earlier, setting))
            if key == setting.key or both_set_length:
                del self.changes[key]
        self.changes[setting.key] = setting
        self.reload()

    def restart(self, seed_step: int = 0) -> None:
        """Start again from the beginning, with `seed_step` added to the seed."""
        if self._was_kept:
            self.seed = max(self.seed + seed_step, 0)
            self.reload(may_keep=False)
        elif self.playback:
            if self.stills and self.stills[-1].tick:
                self.previous_run = self.stills[-1]
            self.message = ""
            self.seed = max(self.seed + seed_step, 0)
            self.selected = None if seed_step else self.selected
            self.playback.start(self.seed)
            self._ticks_due, self._seconds_a_tick = 0.0, _MOST_A_FRAME_S
            self.select(self.selected)
            self._played_at = time.monotonic()

    def select(self, entity: EntityId | None) -> None:
        """Select an entity, or none, and take new stills."""
        self.selected = entity
        self.stills = self.playback.stills(entity) if self.playback else []

    def toggle_pause(self) -> None:
        self.is_paused, self._played_at = not self.is_paused, time.monotonic()

    def step(self) -> None:
        """Pause, and run one tick."""
        self.is_paused = True
        if self.playback and not self.playback.is_over:
            self.playback.advance(1)
            self.select(self.selected)

    def step_back(self) -> None:
        """Pause, and go back one tick."""
        self.is_paused = True
        if self.playback:
            self.playback.step_back()
            self.select(self.selected)

    def toggle_keeping(self) -> None:
        self.keeps_world, self.message = not self.keeps_world, ""

    def save(self) -> None:
        """Save the last side's world in the working folder, under a name that no file has."""
        if not self.playback:
            return
        stem = f"{self.playback.scenarios[-1].name}-{self.stills[-1].tick}"
        names = (Path(f"{stem}-{n}{WORLD}" if n > 1 else f"{stem}{WORLD}") for n in count(1))
        try:
            self.playback.save(path := next(each for each in names if not each.exists()))
            self.message = f"saved {path}"
        except InputError as error:
            self.message = error.diagnostics[0].message

    def scale_speed(self, factor: float) -> None:
        self.speed = min(max(self.speed * factor, _SPEED_RANGE[0]), _SPEED_RANGE[1])

    def has_changed_files(self) -> bool:
        """Return whether a file has been saved since the last load. Polling is rate-limited."""
        if time.monotonic() < self._polled_at + POLL_EVERY_S:
            return False
        self._polled_at = time.monotonic()
        return self._watcher.has_changed()

    @property
    def is_playing(self) -> bool:
        return bool(self.playback and not (self.playback.is_over or self.is_paused or self.errors))

    def play(self) -> bool:
        """Run the ticks that have come due at this speed, and return whether there were any."""
        now, playback = time.monotonic(), self.playback
        passed, self._played_at = now - self._played_at, now
        if not playback or not self.is_playing:
            return False
        affordable = max(_MOST_A_FRAME_S / self._seconds_a_tick, 1)
        ticks, self._ticks_due = divmod(min(self._ticks_due + passed * self.speed, affordable), 1)
        if ticks:
            playback.advance(int(ticks))
            self._seconds_a_tick = max(time.monotonic() - now, 1e-6) / ticks
            self.select(self.selected)
        return bool(ticks)
