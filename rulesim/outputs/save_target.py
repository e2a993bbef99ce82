"""Decides what `run --save` does with the file that is already at its path.

A save is a world at some tick, with a record of the command that ran it. It is unfinished if its
run had further to go. A build is the version of rulesim with a hash of its code.

| the file holds | the run |
| --- | --- |
| an unfinished save of this run, by this build | resumes from it |
| the same, by another build, by Python or by `watch` | keeps a copy of it, and starts again |
| an unfinished save of anything else, or no readable world | is refused |
| a finished world | replaces it, unless it is this run's own and `--save-every` is given |
"""

import filecmp
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.files import absolute
from rulesim.files.writing import numbered_suffixes, replacing, writing
from rulesim.locations import build
from rulesim.outputs.sweep_identity import difference
from rulesim.scenario.checkpoints.world_header import WorldFile
from rulesim.scenario.scenario import Request, Scenario
from rulesim.scenario.settings.setting import Setting
from rulesim.storage.loading import open_world, stored_in
from rulesim.storage.manifest import MALFORMED, manifest_of
from rulesim.storage.overlays import load_stored
from rulesim.study.saving_run import RUN, ResumePoint, SavedRun

_LENGTHS = ("ticks", "duration", "plan_until")


@dataclass
class Start:
    """Where a run starts, and what its user should be told of that."""

    # The save to resume from, or None to start at the beginning.
    checkpoint: ResumePoint | None = None
    news: str = ""


def record_of(scenario: Scenario, given: Sequence[Setting], is_in_place: bool) -> SavedRun:
    """Return what a run notes in its saves, so that the same command can recognise them."""
    checkpoint = manifest_of(scenario, 1).get("past")
    settings = _written(given, scenario) if is_in_place else None
    return SavedRun(build=build(), past=checkpoint, settings=settings)


def settings_to_apply(path: Path, given: Sequence[Setting]) -> Sequence[Setting]:
    """Return the settings for a run that continues a saved world and saves over it.

    If that same command was cut off, the world holds its settings already, and `--set n+=1` must
    not be applied twice.
    """
    world = open_world(absolute(path))
    record = _record_in(world)
    if record is None or record.settings is None:
        return given
    saved = _scenario_of(world)
    if record.settings == _written(given, saved) and not _is_finished(world, saved):
        return [each for each in given if each.sets_length(saved.model)]
    return given


def find_start(
    path: Path, scenario: Scenario, record: SavedRun, reuses_finished: bool, coverage: bool
) -> Start:
    """Return where a run that saves to `path` starts. Raise if it would destroy what is there.

    `record` is from `record_of`. With `reuses_finished`, a finished save of this run is not run
    again. `coverage` says whether the run counts its rules, so that a save must have counts too.
    """
    if not path.is_file() or path.stat().st_size == 0:
        return Start()
    try:
        world = open_world(absolute(path))
        saved, earlier = _scenario_of(world), _record_in(world)
        params = _changed_params(world)
        cause = _why_not_this_run(world, earlier, scenario, record)
    except InputError as error:
        first = error.diagnostics[0]
        help = first.help or "delete it, or give `--save` another file"
        raise _refusal(f"`--save` will not replace `{path}`: {first.message}", help) from None
    tick, last = world.header.tick, saved.config.last_tick
    is_ours = earlier is not None and earlier.build == record.build
    lacks_counts = coverage and (earlier is None or earlier.coverage is None)
    is_within_run = tick <= scenario.last_savable_tick

    if _is_finished(world, saved):
        if not (reuses_finished and earlier and is_ours and is_within_run) or cause or lacks_counts:
            return Start()
        is_final = world.header.stopped or tick == scenario.last_savable_tick
        state = "finished at" if is_final else "so it resumes from"
        news = f"{path} holds this run, {state} tick {tick:,}"
        return Start(ResumePoint(world, earlier, params, is_final), news)

    if not cause and not is_within_run:
        cause = "holds a run that has gone past the end of this one"
    if not cause and is_ours and lacks_counts:
        cause = "holds a run without `--coverage`"
    if cause:
        message = f"`{path}` is unfinished, at tick {tick:,} of {last:,}, and {cause}"
        help = (
            "to start again, delete it or give `--save` another file; to continue it, give it "
            "as the model, and add `--with FIXED.rules` if its own rules fail"
        )
        raise _refusal(message, help)
    if earlier and is_ours:
        news = f"{path} holds this run, so it resumes from tick {tick:,}"
        return Start(ResumePoint(world, earlier, params, is_final=False), news)
    return Start(
        news=f"{path} was not saved by `run` in this version of rulesim, and its numbers may "
        f"differ, so the run starts again; that world is kept as {_keep_copy(path, tick)}"
    )


def _refusal(message: str, help: str) -> InputError:
    return InputError(Diagnostic(Code.FILE, message, help=help))


def _written(given: Sequence[Setting], scenario: Scenario) -> list[str]:
    """Return the settings as a command line gives them, leaving out the run's length."""
    others = [each for each in given if not each.sets_length(scenario.model)]
    return [f"{each.flag} {each.key}={each.value}" for each in others]


def _record_in(world: WorldFile) -> SavedRun | None:
    """Return the record that `run` left in a saved world, or None if something else saved it."""
    try:
        if not world.archive.has_document(RUN):
            return None
        return SavedRun.model_validate(world.archive.document(RUN))
    except MALFORMED:
        raise InputError(world.damaged(f"its `{RUN}.json` is not valid")) from None


def _scenario_of(world: WorldFile) -> Scenario:
    """Return the scenario of the run that saved a world."""
    checkpoint = stored_in(world).request.past
    assert checkpoint
    return checkpoint.scenario


def _changed_params(world: WorldFile) -> dict[str, Any]:
    """Return the params that changed during the saved run, checked as any setting is."""
    if not world.header.changed:
        return {}
    resumed = load_stored(stored_in(world), Request(world.path))
    return {name: resumed.value_of(name) for name in world.header.changed}


def _is_finished(world: WorldFile, saved: Scenario) -> bool:
    return world.header.stopped or world.header.tick >= saved.last_savable_tick


def _why_not_this_run(
    world: WorldFile, earlier: SavedRun | None, scenario: Scenario, record: SavedRun
) -> str:
    """Return how the saved run differs from this one, apart from its length, or else nothing."""
    try:
        # A world with no record does not say what it continued from.
        stored = world.archive.document("manifest") | {"past": (earlier or record).past}
        return _difference(stored, json.loads(json.dumps(manifest_of(scenario, 1))))
    except MALFORMED:
        raise InputError(world.damaged("its `manifest.json` is not valid")) from None


def _difference(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Return how the runs of two manifests differ, apart from their lengths, or else nothing."""

    def as_sweep(manifest: dict[str, Any]) -> dict[str, Any]:
        """Return a run's manifest as that of a sweep that varies nothing."""
        config = manifest["config"] | dict.fromkeys(_LENGTHS)
        return manifest | {"config": config, "sweep": {}, "tables": {}}

    if cause := difference(as_sweep(stored), as_sweep(wanted)):
        return cause.replace("a sweep", "a run", 1)
    old, new = ((each.get("past") or {}).get("manifest") for each in (stored, wanted))
    if old and new and _difference(old, new):
        return "holds a run that continues from a different saved world or `--at`"
    return ""


def _keep_copy(path: Path, tick: int) -> Path:
    """Copy a world to a free name beside it, unless an earlier attempt has done so."""
    with writing(path):
        for suffix in numbered_suffixes():
            copy = path.with_stem(f"{path.stem}-{tick}{suffix}")
            if not copy.exists():
                with path.open("rb") as old, replacing(copy, durably=True, like=path) as new:
                    shutil.copyfileobj(old, new)
                break
            if filecmp.cmp(path, copy, shallow=False):
                break
    return copy
