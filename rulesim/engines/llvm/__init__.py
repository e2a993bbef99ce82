"""The native engine, which compiles kernels to machine code with LLVM.

`jit.py` is the engine. `modules.py` translates a group of kernels to LLVM IR. For each kernel it
uses `codegen.py`, or for a recursive one `steps.py`, which build on `parsing.py`, `builder.py`,
`intrinsics.py` and `vectors.py`. `object_code.py` compiles the IR, `helpers.py` spreads that work
over processes, and `object_cache.py` keeps the result.
"""
