"""The native engine, which compiles kernels to machine code with LLVM.

`jit.py` is the engine. `codegen.py` translates kernels to LLVM IR, with `parsing.py`, `builder.py`,
`intrinsics.py` and `vectors.py`. `object_code.py` compiles the IR, `helpers.py` spreads that work
over processes, and `object_cache.py` keeps the result.
"""
