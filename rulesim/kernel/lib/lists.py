"""Lists. A list is one word: where its items start in the heap, and how many words they take.

Items never change once written, so a list can be copied, kept or looped over at no cost, whatever
happens to the field that it came from. Only adding at the end reuses a block, if the words there
are still spare.
"""

from rulesim.kernel.intrinsics import bits_float, reserve, shared
from rulesim.kernel.lib.sorting import sort_records
from rulesim.kernel.lib.state import heap, spare, stack, world

SHORT = 32


def list_start(items: int) -> int:
    return items >> 32


def list_size(items: int) -> int:
    return items & 0xFFFFFFFF


def list_end(items: int) -> int:
    return list_start(items) + list_size(items)


def list_of(start: int, size: int) -> int:
    return start << 32 | size if size > 0 else 0


@shared
def list_copy(items: int, size: int, room: int) -> int:
    """A fresh list of `size` words that starts as `items` does, in a block of `room` words."""
    start = world.heap_size
    reserve(heap, start + room + 1)
    world.heap_size = start + room
    for i in range(min(size, list_size(items))):
        heap[start + i] = heap[list_start(items) + i]
    for i in range(room + 1):
        spare[start + i] = i >= size and i < room
    return list_of(start, size)


@shared
def list_longer(items: int, extra: int) -> int:
    """The list with `extra` words more, which the caller then writes."""
    end = list_end(items)
    free = 0
    while items != 0 and free < extra and spare[end + free]:
        free += 1
    size = list_size(items) + extra
    if free < extra:
        return list_copy(items, size, size + size // 2 + 1)
    for i in range(extra):
        spare[end + i] = False
    return items + extra


@shared
def list_joined(items: int, more: int) -> int:
    joined = list_longer(items, list_size(more))
    for i in range(list_size(more)):
        heap[list_start(joined) + list_size(items) + i] = heap[list_start(more) + i]
    return joined


@shared
def list_without(items: int, at: int, width: int) -> int:
    """Leaves out the `width` words that are at this place in the heap."""
    start = list_start(items)
    size = list_size(items) - width
    if at == start:
        return list_of(start + width, size)
    if at == start + size:
        return list_of(start, size)
    shorter = list_copy(items, size, size + width)
    for i in range(at - start, size):
        heap[list_start(shorter) + i] = heap[start + i + width]
    return shorter


@shared
def list_rescued(items: int, garbage_end: int) -> int:
    """Copies a list in use above the garbage, and says where `drop_garbage` will leave it."""
    if items == 0 or list_start(items) < world.heap_floor:
        return items
    size = list_size(items)
    rescued = list_copy(items, size, size + size // 4 + 1)
    return list_of(list_start(rescued) - garbage_end + world.heap_floor, size)


@shared
def drop_garbage(garbage_end: int) -> None:
    kept = world.heap_size - garbage_end
    for i in range(kept):
        heap[world.heap_floor + i] = heap[garbage_end + i]
        spare[world.heap_floor + i] = spare[garbage_end + i]
    world.heap_size = world.heap_floor + kept
    world.heap_kept = world.heap_size
    spare[world.heap_size] = False


def count_repeats(items: int, top: int) -> int:
    """For a long list, pushes how often each word has come before."""
    return top if list_size(items) <= SHORT else push_repeats(items, top)


def repeats_before(items: int, at: int, pushed: int) -> int:
    """How often the word at this place in the heap has come before in its list."""
    if list_size(items) > SHORT:
        return stack[pushed + at - list_start(items)]
    repeats = 0
    for earlier in range(list_start(items), at):
        repeats += int(heap[earlier] == heap[at])
    return repeats


@shared
def push_repeats(items: int, top: int) -> int:
    size = list_size(items)
    start = list_start(items)
    pairs = top + size
    reserve(stack, pairs + 2 * size)
    for i in range(size):
        stack[pairs + 2 * i] = heap[start + i]
        stack[pairs + 2 * i + 1] = i
    sort_records(pairs, size, 2, 1)
    repeats = 0
    for at in range(pairs, pairs + 2 * size, 2):
        repeats = repeats + 1 if at > pairs and stack[at] == stack[at - 2] else 0
        stack[top + stack[at + 1]] = repeats
    return pairs


def lists_equal(a: int, b: int, of_floats: bool) -> bool:
    same = list_size(a) == list_size(b)
    for i in range(min(list_size(a), list_size(b))):
        x = heap[list_start(a) + i]
        y = heap[list_start(b) + i]
        same = same and (bits_float(x) == bits_float(y) if of_floats else x == y)
    return same
