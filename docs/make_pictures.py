"""Makes the pictures in `docs/pictures/` from real runs: `make pictures`."""

import asyncio
import re
from contextlib import chdir
from pathlib import Path

from rulesim.cli.main import execute
from rulesim.scenario.loading import find_model, load
from rulesim.scenario.scenario import Request
from rulesim.scenario.settings.setting import Setting
from rulesim.study.execution.execution import Execution
from rulesim.tui.app import LiveView
from rulesim.tui.session import Session

FOLDER = Path(__file__).parent / "pictures"
COMMANDS = {
    "pandemic.gif": "run pandemic --duration 14s --gif",
    "tower-defense.gif": "run tower-defense --set wave_scale=3 --duration 40s --gif",
    "colony.gif": "run colony --duration 90s --gif",
    "diff.png": "diff pandemic --change p_cure=0.05 --metric deaths --metric infected"
    " --metric population --plot",
}


async def live_view() -> str:
    """The pandemic just after `p_cure` was changed, with the old curves behind."""
    session = Session(lambda: [load(Request(find_model("pandemic")))], [], Execution("auto", 1))
    session.reload()
    session.is_paused = True
    for ticks, change in ((1200, "0.05"), (620, None)):
        session.playback.advance(ticks)
        session.select(None)
        if change:
            session.change(Setting("p_cure", change))
    view = LiveView(session)
    view.layout.is_loading = False
    async with view.run_test(size=(132, 32)) as pilot:
        await pilot.pause(0.5)
        # Without its web fonts, so that showing it asks no other site for anything.
        return re.sub(
            r"@font-face {.*?}",
            "",
            view.export_screenshot(title="rulesim watch pandemic"),
            flags=re.S,
        )


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    # A chart shows its command, which should name no folder.
    with chdir(FOLDER):
        for name, command in COMMANDS.items():
            assert execute([*command.split(), name]) == 0
    (FOLDER / "watch.svg").write_text(asyncio.run(live_view()), encoding="utf-8")
