"""`--at` and saved worlds give what an unbroken run gives, with the same change at that time.

`--programs 1000` is the long mode.
"""

import shlex
from pathlib import Path

from futures import METRICS, Case

import rulesim
from rulesim.cli import options, sides
from rulesim.scenario.warnings import checkpoint_warnings

CLOSURES = "--engine", "closures"


def pytest_generate_tests(metafunc):
    first, count = map(metafunc.config.getoption, ("--first-seed", "--programs"))
    metafunc.parametrize("seed", range(first, first + (count or 8)))


def rows_of(run):
    columns = (run.series[name].tolist() for name in METRICS)
    return dict(zip(run.series["tick"].tolist(), zip(*columns, strict=True), strict=True))


def flags_of(flag, settings):
    return [f"{flag}={name}={value}" for name, value in settings.items()]


def first_side(case, cli):
    """Return the MODEL to go on from, once any worlds are saved, and the settings it needs."""
    model, settings = case.base.write("base"), []
    if case.first_tick is not None:
        saved = cli("run", model, f"--ticks={case.first_tick}", "--save=1.world", *CLOSURES)
        assert saved.code == 0, saved.err
        model, settings = "1.world", flags_of("--set", case.first_settings)
    if case.route == "world":
        saved = cli("run", model, *settings, f"--ticks={case.tick}", "--save=2.world", *CLOSURES)
        assert saved.code == 0, saved.err
        model, settings = "2.world", []
    return model, settings


def test_a_future_is_the_unbroken_run_with_the_same_change(seed, write, cli):
    case = Case(seed)
    model, settings = first_side(case, cli)
    models = [model] if case.edited == case.base else [model, case.edited.write("edited")]
    overrides = "".join(f"override param {n} = {value}\n" for n, value in case.overrides.items())
    extra = [Path(write("more.rules", overrides))] if overrides else []
    at = f"{case.time}s" if case.route == "at" else None
    changes = flags_of("--change", case.settings)
    command = ["diff", *models, *settings, *changes, *(f"--with={each}" for each in extra)]
    command += [f"--ticks={case.base.ticks}", *([f"--at={at}"] if at else [])]
    if len(models) == 1 and not (changes or extra):
        command.append(model)
    print(shlex.join(command), case.edits)

    # The command's own loading, which lets the test read whole series and digests.
    def given(flags, flag):
        return options.assignments([each.partition("=")[2] for each in flags], flag)

    second = sides.Side(models[-1], extra=extra, changes=given(changes, "--change"))
    shared = given(settings, "--set") + options.settings([], None, case.base.ticks, None)
    try:
        _, after = sides.load_sides((sides.Side(model), second), shared, at)
    except rulesim.InputError as error:
        assert case.may_be_refused and "because the run continues from" in str(error)
        return
    found, expected = rulesim.Model(after, "closures").run(), case.unbroken.series()
    assert rows_of(found) == expected
    assert (
        any("has no effect" in each.message for each in checkpoint_warnings(after))
        == case.is_too_late
    )
    unbroken = rulesim.load(case.unbroken.write("unbroken"), engine="closures").run()
    assert rows_of(unbroken) == expected
    assert found.digest == unbroken.digest or not case.has_same_digest

    if seed % 4 == 0:
        finished = cli(*command, "--seeds=1", "--blame", "--out=out", "--json", *CLOSURES)
        report = finished.json
        finals = {each["name"]: each["after"] for each in report["metrics"]}
        assert tuple(finals[name] for name in METRICS) == expected[max(expected)]
        assert ("has no effect" in str(report["past_notes"])) == case.is_too_late
        assert rulesim.load("out/after.json", engine="closures").run().digest == found.digest
        if explain := (report["first_divergence"] or {}).get("explain"):
            explained = cli(*shlex.split(explain)[1:], *CLOSURES)
            assert explained.code == 0, explained.err
