"""Support kernels: the code that every model needs, written once for both engines.

A kernel is a function in the subset of Python that `kernel/intrinsics.py` describes.
`kernel/library.py` reads these files as source and drops their docstrings and comments. Constant
folding and the runtime also call some of them as ordinary Python.

The files share these conventions:

- A module's scalars are the fields of `Own`, and its arrays are declared by `ints`, `floats` and
  `flags`. Both live in a world's memory, and start as zeros. `STATE` is saved with the world,
  `DERIVED` can be built again from that, and `SCRATCH` belongs to one thread.
- A kernel is copied into each caller, unless it is `@shared`, and so compiled once on its own, or
  `@hot`, which is also optimised in full, or `@lazy`, which is hot but waits for its first call.
  `poll()` stops the run if it has been interrupted.
- A constant is written into the kernels that name it, including those of a module that imports it.
- A name that is set to `given()` is filled in by the compiler. A *template* is a module that is
  copied, under a prefix, for each table or field that needs it.
- A table holds the entities of one kind in order of birth. A *slot* is the number of a row. `count`
  is the number of rows, and `living` the number for which `alive` is true.
- `top` is the first free index of the scratch array `stack`. To *push* results is to write them
  from `top` on, and to return the new top.
- An index has `outdate` to discard it, `changed` to follow one row, and `freeze` to bring it up to
  date before a simultaneous rule, whose turns all see the world as it was when the rule began.
"""
