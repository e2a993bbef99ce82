"""Lowers the saving and restoring of a *checkpoint*: the world as it was when a step began.

Each scalar and array that a step can change has a second one to be saved in. Indexes are not saved,
but marked as stale on restoring. `kernel/lib/players/decisions.py` says what checkpoints are for.
"""

from rulesim.compiler.layout import Layout
from rulesim.compiler.lower.builder import ENGINE, KernelBuilder, Unit
from rulesim.compiler.lower.tracing import TRACE_POSITION
from rulesim.kernel.intrinsics import DERIVED, HOST, SCRATCH, STATE
from rulesim.kernel.lib.core.state import Scalars
from rulesim.kernel.library import Effort, Scalar

_ZEROS = {"int": "0", "float": "0.0", "bool": "False"}
# The work that is counted for a checkpoint, and how many copied items add one unit to that.
_WORK, _ITEMS_A_UNIT = 60, 4
# A list below the heap's floor never changes, unless it is a test's.
_HEAP_START = "0 if world.game_last_tick < 0 else world.heap_floor"


def _used_ranges(layout: Layout) -> dict[str, tuple[str, str]]:
    """Return where the part in use starts and stops, for each group of arrays that can change."""
    ranges = {
        "heap": (_HEAP_START, "world.heap_size + 1"),
        "named": ("0", "world.named_count"),
        "queue": ("0", "world.queue_size"),
        **{table.alive: ("0", table.count) for table in layout.tables.values()},
        **{table.alive: ("0", table.count) for table in layout.waiting.values()},
    }
    if table := layout.processes:
        ranges |= {
            table.alive: ("0", table.count),
            "process_held": ("0", f"{table.count} * {table.most_held}"),
            "process_sort_keys": ("0", f"{table.count} * {table.most_keys}"),
            "process_capacity": ("0", "world.process_resource_count"),
        }
    # A playout records nothing, and no rule writes to a table.
    fixed = ("series", *layout.pools.values(), *(t.prefix for t in layout.declared_tables.values()))
    for array in layout.library.arrays.values():
        is_known = array.owner is not STATE or array.group in ranges or array.name.startswith(fixed)
        assert is_known, f"a checkpoint would lose {array.name}"
    return ranges


def _saved_and_reset(unit: Unit) -> tuple[list[Scalar], list[Scalar]]:
    """Return the scalars that a checkpoint holds, and those that restoring it sets to zero.

    Of the scratch scalars, only the world's own are held. The others describe arrays that are not
    saved, such as an index's last result.
    """
    layout = unit.layout
    params = (column.name for name in unit.model.params for column in layout.globals[name])
    of_pools = (
        f"world.{p}{n}" for p in layout.pools.values() for n in ("is_wanted", "history_size")
    )
    untouched = {*params, *of_pools, *layout.search_scalars}
    also_saved = {"world.forcing", *(TRACE_POSITION if unit.options.trace else ())}
    saved, reset = list[Scalar](), list[Scalar]()
    for scalar in layout.library.scalars.values():
        name = f"world.{scalar.name}"
        is_held = scalar.owner is STATE or (
            scalar.owner is SCRATCH and scalar.name in Scalars.__annotations__
        )
        if name in also_saved or (is_held and name not in untouched):
            saved.append(scalar)
        elif scalar.owner in (DERIVED, SCRATCH) and name not in untouched:
            reset.append(scalar)
    return saved, reset


def lower_checkpoints(unit: Unit) -> None:
    """Declare the checkpoint's memory, and write `save_checkpoint` and `restore_checkpoint`."""
    library, ranges = unit.layout.library, _used_ranges(unit.layout)
    save, restore = (KernelBuilder(unit, f"{v}_checkpoint", ENGINE) for v in ("save", "restore"))
    saved, reset = _saved_and_reset(unit)
    for scalar in saved:
        copy = library.scalar(f"saved_{scalar.name}_word", scalar.sort, HOST)
        save.emit(f"{copy} = world.{scalar.name}")
        restore.emit(f"world.{scalar.name} = {copy}")
    restore.emit(*(f"world.{scalar.name} = {_ZEROS[scalar.sort]}" for scalar in reset))
    for group, ends in ranges.items():
        arrays = [each for each in library.arrays.values() if each.group == group]
        copies = {
            each.name: library.array(f"{each.name}_saved", each.dtype, HOST, f"{group}_saved")
            for each in arrays
            if each.owner in (STATE, SCRATCH)
        }
        for builder in (save, restore):
            start, stop = map(builder.variable, ends)
            with builder.block(f"if {start} < {stop}"):
                if builder is save:
                    builder.emit(f"reserve({group}, {stop})", f"reserve({group}_saved, {stop})")
                for pair in copies.items():
                    source, target = pair if builder is save else pair[::-1]
                    builder.emit(f"copy({target}, {source}, {stop}, {start})")
                builder.count_work(f"({stop} - {start}) * {len(copies)} // {_ITEMS_A_UNIT}")
    if unit.options.profile:
        timed = library.scalar("saved_timed", "int", HOST)
        save.emit(f"{timed} = world.timed")
        restore.emit(f"time_for({timed})")
    for builder in (save, restore):
        builder.count_work(_WORK)
        builder.finish(effort=Effort.FULL)
