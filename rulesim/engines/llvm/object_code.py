"""LLVM IR in, object code out.

Run as a program, it does that for another process. It imports nothing of ours, so as to start fast.
"""

import pickle
import sys
from functools import cache
from typing import Any

import llvmlite.binding as llvm

_FULL_LEVEL = 2


@cache
def host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        return "", ""


def target_machine(level: int) -> Any:
    cpu, features = host()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu, features, opt=level, jit=True
    )


_compiling_machine = cache(target_machine)


def _tuning() -> Any:
    tuning = llvm.create_pipeline_tuning_options(_FULL_LEVEL)
    # The two parts of a vec then share an instruction.
    tuning.slp_vectorization = True
    return tuning


def _light_passes() -> Any:
    """Locals into registers, and the copied kernels into their callers."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_simplify_cfg_pass()
    return passes


def compile_ir(text: str, level: int) -> bytes:
    machine = _compiling_machine(level)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, _tuning())
    passes = builder.getModulePassManager() if level == _FULL_LEVEL else _light_passes()
    passes.run(module, builder)
    code: bytes = machine.emit_object(module)
    return code


def _serve() -> None:
    """A byte says that it is ready. It ends when its input does."""
    requests, answers = sys.stdin.buffer, sys.stdout.buffer
    answers.write(b".")
    while True:
        answers.flush()
        pickle.dump(compile_ir(*pickle.load(requests)), answers)


if __name__ == "__main__":
    _serve()
