"""A model, lowered and ready on one engine. Any number of worlds can be made from it."""

from typing import Literal

from rulesim.compiler.options import Options
from rulesim.compiler.program import Program
from rulesim.diagnostics import Code, Diagnostic, InputError
from rulesim.engines.base import Engine
from rulesim.engines.closures import ClosureEngine
from rulesim.language.ir.model import CheckedModel
from rulesim.runtime.memory import Blueprint

EngineName = Literal["auto", "closures", "native"]
SCHEDULER = ("open_tick", "run_rules", "close_tick", "advance")


class Compiled:
    def __init__(self, model: CheckedModel, options: Options, engine: EngineName = "auto") -> None:
        self.program = program = Program(model, options)
        self.blueprint = Blueprint(program.library)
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
        ]
        self.engine.prepare([*SCHEDULER, *(step.kernel for step in steps)])

    def _choose(self, wanted: EngineName) -> Engine:
        library, lock = self.program.library, self.program.lock
        if wanted != "closures":
            try:
                from rulesim.engines.llvm.jit import NativeEngine

                return NativeEngine(library, lock)
            except (ImportError, OSError, RuntimeError) as error:
                reason = str(error).partition("\n")[0] or type(error).__name__
                cause = f"LLVM cannot load here ({reason})"
                if wanted == "native":
                    raise InputError(
                        Diagnostic(Code.USAGE, cause, help="use `--engine closures`")
                    ) from None
                self.notice = f"{cause}, so this runs on closures, which are slower"
        return ClosureEngine(library, lock)
