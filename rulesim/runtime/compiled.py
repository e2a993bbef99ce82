"""Compiles a model for one engine, and caches the result. Many worlds can be made from it.

Nothing here imports NumPy, so that a command can load that while LLVM works.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from rulesim.attached_cache import AttachedCache
from rulesim.compiler.options import Options
from rulesim.compiler.program import Program
from rulesim.diagnostics import misuse
from rulesim.engines.base import Engine
from rulesim.engines.closures import ClosureEngine
from rulesim.fork_safety import delaying_forks
from rulesim.language.ir.model import CheckedModel
from rulesim.scenario.scenario import Scenario

if TYPE_CHECKING:
    from rulesim.runtime.memory import Blueprint

EngineName = Literal["auto", "closures", "native"]
SCHEDULER = ("open_tick", "run_rules", "close_tick", "advance")


class Compiled:
    """A model's program of kernels, together with the engine that runs them."""

    def __init__(self, model: CheckedModel, options: Options, engine: EngineName = "auto") -> None:
        self.program = program = Program(model, options)
        # Why `auto` did not get native code, if it did not.
        self.notice = ""
        self.wanted, self.engine = engine, self._choose(engine)
        steps = [
            program.beginning,
            *program.setups,
            *program.rules,
            *program.checks,
            *program.stops,
            program.recording,
            program.finishing,
        ]
        # The kernels that every run calls.
        self.kernels = [*SCHEDULER, *(step.kernel for step in steps)]

    @cached_property
    def blueprint(self) -> "Blueprint":
        """The layout of memory that all of this program's worlds share."""
        from rulesim.runtime.memory import Blueprint

        return Blueprint(self.program.library)

    def _choose(self, wanted: EngineName) -> Engine:
        """Return the engine that was asked for. `auto` falls back to closures if LLVM fails."""
        library, lock = self.program.library, self.program.lock
        if wanted != "closures":
            try:
                from rulesim.engines.llvm.jit import NativeEngine

                return NativeEngine(library, lock)
            except (ImportError, OSError, RuntimeError) as error:
                reason = str(error).partition("\n")[0] or type(error).__name__
                cause = f"LLVM cannot load here ({reason})"
                if wanted == "native":
                    raise misuse(cause, "use `--engine closures`") from None
                self.notice = f"{cause}, so rulesim is using the slower `closures` engine"
        return ClosureEngine(library, lock)


_COMPILED = AttachedCache[CheckedModel, tuple[Options, EngineName], Compiled]()


@delaying_forks()
def compile_scenario(
    scenario: Scenario, engine: EngineName = "auto", waits: bool = True, **wanted: Any
) -> Compiled:
    """Return the compiled code for a scenario, which it shares with others of its model.

    `wanted` are more `Options`. With `waits`, this returns once all the kernels of a run are ready.
    Otherwise they go on compiling in the background.
    """
    model = scenario.model
    options = Options(
        single=scenario.config.precision == "single",
        adds_cells=scenario.uses_cells and not model.uses_cells,
        extra_waiting=frozenset(each for each in scenario.waiting_events if not each.waits),
        **wanted,
    )
    compiled = _COMPILED.get(model, (options, engine), lambda: Compiled(model, options, engine))
    program, cell = compiled.program, scenario.model.cell
    records = [*{each.kind: None for each in scenario.spawns}, *scenario.spawns.behaviors]
    kernels = [*compiled.kernels, program.state_hash(), *map(program.creation, records)]
    if program.options.profile:
        kernels.append("restart_clock")
    if scenario.map and cell:
        kernels.append(program.writing(program.layout.tables[cell]))
    (compiled.engine.prepare if waits else compiled.engine.start)(kernels)
    return compiled
