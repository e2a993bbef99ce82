"""The state of waiting processes and of resources, and the queues that they wait in.

The files of this folder are read as one module, whose names all get the prefix `process_`. It knows
nothing of a process's code: `compiler/lower/processes/` writes that, and calls these kernels.

A process gets a *row* when it first waits, and keeps it until it ends. A var or a field of the type
`resource` holds the number of a row in a second table. In both, row 0 stands for none.

No process runs inside another. A unit that becomes free goes at once to the first in its queue,
which is then *granted*, and continues when the queue of events is next drained.
"""
