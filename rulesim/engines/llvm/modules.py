"""Translates a shared kernel to an LLVM module, with private copies of its unshared callees."""

import ast
from collections import Counter
from collections.abc import Sequence
from functools import cache

from rulesim.engines.llvm.builder import (
    INT,
    SCALAR_TYPES,
    ModuleWriter,
    Signature,
    symbol,
)
from rulesim.engines.llvm.codegen import SMALL_LINES, KernelTranslator
from rulesim.engines.llvm.parsing import parsed
from rulesim.engines.llvm.steps import StepTranslator, step_symbol
from rulesim.kernel.library import Kernel, Library


def translate(library: Library, kernels: Sequence[Kernel]) -> str:
    """Return the IR of a module that exports the first kernel.

    The other kernels are all that it calls. Those that are shared are only declared.
    """
    module = ModuleWriter(library)
    defined = [kernel for kernel in kernels if kernel is kernels[0] or not kernel.shared]
    trees = {}
    for kernel in kernels:
        is_defined = kernel is kernels[0] or not kernel.shared
        trees[kernel.name] = parsed(kernel.source if is_defined else f"{kernel.header} pass")
        signature = _signature(trees[kernel.name].tree, library.may_fail(kernel.name))
        module.signatures[kernel.name] = signature
        if not is_defined and not kernel.is_lazy:
            attributes = "nounwind willreturn memory(none)" if kernel.is_pure else "nounwind"
            module.declare(
                signature.returned,
                symbol(kernel.name),
                ["ptr", *signature.parameters.values()],
                attributes,
            )
            if kernel.cycle:
                module.declare(INT, step_symbol(kernel.name), ["ptr", INT], "nounwind")
    functions = {
        kernel.name: (StepTranslator if kernel.cycle else KernelTranslator)(module, kernel)
        for kernel in defined
    }
    for name, function in functions.items():
        function.translate(trees[name])
    inlined = _worth_inlining(defined, {name: each.calls for name, each in functions.items()})
    texts = [function.text(name in inlined) for name, function in functions.items()]
    return "\n".join([*texts, *module.declarations.values(), *module.metadata])


def _signature(tree: ast.FunctionDef, may_fail: bool) -> Signature:
    """Read a kernel's signature from its annotations."""
    assert tree.returns
    parameters = {
        each.arg: SCALAR_TYPES[each.annotation.id]
        for each in tree.args.args
        if isinstance(each.annotation, ast.Name)
    }
    names = [node.id for node in ast.walk(tree.returns) if isinstance(node, ast.Name)]
    results = [SCALAR_TYPES[name] for name in names if name != "tuple"]
    return Signature(parameters, results, may_fail)


def _worth_inlining(kernels: Sequence[Kernel], calls: dict[str, Counter[str]]) -> set[str]:
    """Return the kernels to inline: those called once, vector lanes, and small ones.

    A kernel's size includes all that is inlined into it. `calls` counts each kernel's calls.
    """
    by_name = {kernel.name: kernel for kernel in kernels if not kernel.shared}
    callers = sum(calls.values(), Counter())

    @cache
    def size(name: str) -> int:
        inner = (n * size(callee) for callee, n in calls[name].items() if is_inlined(callee))
        return by_name[name].source.count("\n") + sum(inner)

    def is_inlined(name: str) -> bool:
        return name in by_name and (
            callers[name] == 1 or by_name[name].is_lane or size(name) <= SMALL_LINES
        )

    return set(filter(is_inlined, by_name))
