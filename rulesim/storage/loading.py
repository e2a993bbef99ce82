"""Loads whatever a command names: a scenario, rules, a manifest or a saved world.

A manifest or a saved world holds its own copy of the model's files. A run may also resume from a
`Checkpoint`: a saved world, or the tick that `--at` names in another scenario's run. A scenario
that resumes is called a future of that checkpoint. The functions here make such scenarios, and keep
apart the settings that apply from tick 0 and those that apply only from the checkpoint on.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rulesim.diagnostics import Code, Diagnostic, InputError, misuse
from rulesim.files import Files, absolute
from rulesim.files.archives import Archive, Damaged
from rulesim.files.lfs import holds_pointer, not_fetched
from rulesim.language.value_readers import read_duration, read_time
from rulesim.scenario.checkpoints.future_params import starting_settings
from rulesim.scenario.checkpoints.world_header import FORMAT, Header, WorldFile
from rulesim.scenario.drawn_seeds import for_seed
from rulesim.scenario.loading import load, with_settings
from rulesim.scenario.scenario import Checkpoint, Request, Scenario
from rulesim.scenario.settings.setting import SAVED, Setting
from rulesim.storage.manifest import MALFORMED, Stored, read_manifest, unpack
from rulesim.storage.overlays import load_stored

WORLD = ".world"


def is_stored(path: Path) -> bool:
    """Return whether a path is that of a manifest or a saved world, which holds its own rules."""
    return path.suffix.lower() in (".json", WORLD)


def load_any(request: Request) -> tuple[Scenario, Stored | None]:
    """Load a request's scenario. Return it with what else its manifest holds, if it has one."""
    if not is_stored(request.path):
        return load(request), None
    if request.path.suffix.lower() == WORLD:
        stored = stored_in(open_world(request.path))
    else:
        stored = read_manifest(request.path)
        _add_checkpoint(stored, request.path.parent)
    checkpoint = stored.request.past
    if not (checkpoint and request.extra_rules):
        return load_stored(stored, request), stored
    unbroken = replace(stored, request=without_past(stored.request))
    edited = load_stored(unbroken, replace(request, settings=()))
    return branched(checkpoint, edited, request.settings), stored


def without_past(request: Request) -> Request:
    """Return the request with no checkpoint, and with none of the values that came from one."""
    settings = [each for each in request.settings if each.flag != SAVED]
    return replace(request, settings=settings, past=None)


def time_of(scenario: Scenario, written: object, flag: str) -> Fraction:
    """Read the time that a flag gives, such as `30d`, `500 ticks` or a date, in seconds."""
    try:
        ticks = re.fullmatch(r"\s*([0-9]{1,12})\s*ticks?\s*", str(written))
        return (
            int(ticks[1]) * scenario.config.dt
            if ticks
            else read_time(written, scenario.config.start)
        )
    except ValueError as error:
        raise misuse(f"`{flag}`: {error}") from None


def past_at(scenario: Scenario, written: object) -> Checkpoint:
    """Return the checkpoint at the time that `--at` gives, which must lie within the run."""
    config, earlier = scenario.config, scenario.request.past
    tick = config.tick_at(time := time_of(scenario, written, "--at"))
    if not (first := earlier.tick if earlier else 0) <= tick < config.last_tick:
        message = (
            f"`--at` is tick {tick:,}, but the run goes from tick {first:,} to {config.last_tick:,}"
        )
        help = "give an earlier time, or a longer `--duration`" if tick > first else ""
        raise misuse(message, help)
    return Checkpoint(scenario, tick, within=time if tick > first and time % config.dt else None)


def future_of(
    checkpoint: Checkpoint, scenario: Scenario, changes: Sequence[Setting] = ()
) -> Scenario:
    """Return the scenario as it resumes from a checkpoint, with these changes from then on."""
    seed = checkpoint.scenario.request.drawn_seed
    if checkpoint.world and seed is not None and scenario.request.draws is None:
        # A saved world keeps its row of the draws, unless `--draws` is given.
        scenario = with_settings(for_seed(scenario, seed), [])
    resuming = replace(scenario, request=replace(without_past(scenario.request), past=checkpoint))
    return with_settings(resuming, [*starting_settings(checkpoint, scenario), *changes])


def branched(
    checkpoint: Checkpoint, scenario: Scenario, changes: Sequence[Setting] = ()
) -> Scenario:
    """Return a future as `future_of` does, in which the scenario's own settings are changes too.

    Its own settings are those that the checkpoint's run did not have.
    """
    request, own = without_past(scenario.request), own_settings(checkpoint, scenario)
    common = request.settings[: len(request.settings) - len(own)]
    base = replace(scenario, request=replace(request, settings=common))
    return future_of(checkpoint, with_settings(base, [], anew=True), [*own, *changes])


def own_settings(checkpoint: Checkpoint, scenario: Scenario) -> list[Setting]:
    """Return the scenario's settings, from the first that the checkpoint's run does not have."""
    settings = list(without_past(scenario.request).settings)
    shared = list(checkpoint.scenario.request.settings)
    while settings and settings[0] in shared:
        shared.remove(settings.pop(0))
    return settings


def open_world(path: Path, source: bytes | None = None) -> WorldFile:
    """Open a saved world and check its header, or raise `InputError` with the cause.

    `source` is the file's content, if it is not to be read from `path`.
    """
    name = Files().name(path)
    try:
        if source is None and not path.is_file():
            raise InputError(Files().missing(path, None))
        if source is None and holds_pointer(path):
            raise InputError(not_fetched(name))
        archive = Archive(path if source is None else source)
        document = archive.document("world")
        if isinstance(found := document["format"], int) and found > FORMAT:
            message = (
                f"`{name}` has format {found}, but this version of rulesim reads formats "
                f"up to {FORMAT}"
            )
            raise InputError(Diagnostic(Code.FILE, message, help="upgrade rulesim"))
        return WorldFile(path, name, archive, Header.model_validate(document))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        cause: object = f"`{where}` in its `world.json` is invalid"
    except OSError as error:
        message = f"cannot read `{name}`: {(error.strerror or str(error)).lower()}"
        raise InputError(Diagnostic(Code.FILE, message)) from None
    except Damaged as error:
        cause = error
    except MALFORMED:
        cause = "its `world.json` is invalid"
    raise InputError(
        Diagnostic(Code.FILE, f"`{name}` is not a saved world, or is damaged: {cause}")
    )


def stored_in(world: WorldFile) -> Stored:
    """Return the run that a saved world holds, with a request that resumes from that world."""
    try:
        stored = unpack(world.archive.document("manifest"), world.path.parent)
    except MALFORMED as error:
        cause = error if isinstance(error, Damaged) else "its `manifest.json` is invalid"
        raise InputError(world.damaged(cause)) from None
    checkpoint = Checkpoint(load(stored.request, stored.files), world.header.tick, world)
    seed = Setting("seed", world.header.seed, "--seed")
    carried = [Setting(name, value, SAVED) for name, value in world.header.changed.items()]
    settings = [*stored.request.settings, seed, *carried]
    # A world may have been stepped past its scenario's end.
    if checkpoint.scenario.config.last_tick < checkpoint.tick:
        settings.append(Setting("ticks", checkpoint.tick, "--ticks"))
    stored.request = replace(stored.request, settings=settings, past=checkpoint)
    return stored


def _at_own_length(scenario: Scenario) -> Scenario:
    """Return a scenario from tick 0, without the length that any flag has given it."""
    others = [each for each in scenario.request.settings if not each.sets_length(scenario.model)]
    request = replace(scenario.request, settings=others, past=None)
    return with_settings(replace(scenario, request=request), [])


def as_paused(scenario: Scenario) -> Scenario:
    """Return a scenario whose players plan for its own end, though a flag ends the run sooner.

    A world that is saved there then goes on as an unbroken run does. Rules that state no end at
    all, by a length or by `stop when`, end where the flag says.
    """
    is_set = scenario.config.plan_until is not None or "plan_until" in scenario.model.params
    if is_set or not scenario.model.players:
        return scenario
    whole = _at_own_length(scenario).config
    has_own_end = whole.ticks is not None or whole.duration is not None or scenario.model.stops
    if not has_own_end or whole.end <= scenario.config.end:
        return scenario
    return with_settings(scenario, [Setting("plan_until", f"{whole.end}s", "--set")])


def with_room(scenario: Scenario) -> Scenario:
    """Return a scenario that has ticks left to run after its checkpoint, or raise `InputError`.

    A world that was saved at the end of a shortened run goes on to its scenario's own end.
    """
    checkpoint = scenario.request.past
    if not checkpoint or checkpoint.tick < scenario.last_savable_tick:
        return scenario
    whole = _at_own_length(scenario)
    if whole.config.last_tick <= checkpoint.tick:
        message = f"this world was saved at tick {checkpoint.tick:,}, where its run ends"
        raise misuse(message, "give a longer `--duration`")
    if whole.config.duration is not None:
        return with_settings(scenario, [Setting("duration", f"{whole.config.end}s", "--duration")])
    return with_settings(scenario, [Setting("ticks", whole.config.last_tick, "--ticks")])


def _add_checkpoint(stored: Stored, folder: Path) -> None:
    """Load the checkpoint that a manifest describes, if any, and put it in the stored request.

    `folder` is where the manifest's file is.
    """
    if not stored.past:
        return
    try:
        record: dict[str, Any] = stored.past
        if "world" in record:
            world = open_world(absolute(stored.files.path_of(record["world"])))
            if world.archive.checksum != record["checksum"]:
                message = f"`{world.name}` has changed since this run continued from it"
                raise InputError(Diagnostic(Code.FILE, message))
            checkpoint = stored_in(world).request.past
        else:
            earlier = unpack(
                record["manifest"] | {"folder": stored.files.folder.as_posix()}, folder
            )
            _add_checkpoint(earlier, folder)
            within = read_duration(record["within"]) if "within" in record else None
            tick = max(int(record["tick"]), 0)
            checkpoint = Checkpoint(load(earlier.request, earlier.files), tick, within=within)
    except MALFORMED:
        raise InputError(
            Diagnostic(Code.FILE, "the `past` entry of this manifest is damaged")
        ) from None
    stored.request = replace(stored.request, past=checkpoint)
