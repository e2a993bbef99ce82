"""The lists of the rules language: copy-on-write slices of the array `heap`.

A list is one word (`items`), which packs where its items start in the heap and how many words they
take. The empty list is 0. Lists are values, but copying one copies only that word. So a list's
items are changed in place only while its first word is marked `SOLE`, which a second holder clears;
otherwise they are copied first. Appending may extend a shared list too, if the words after it are
still spare.

Garbage is collected by copying: each list in use is evacuated to the end of the heap, and
`drop_garbage` then slides those down to `world.heap_floor`. A turn that keeps none of its lists
frees them at once, with `free_lists_from`.

`kernel/lib/__init__.py` explains `given` and the other conventions of these modules.
"""

from rulesim.kernel.intrinsics import bits_float, fill_bytes, given, hot, reserve, shared
from rulesim.kernel.lib.core.sorting import sort_hashes
from rulesim.kernel.lib.core.state import heap, stack, usage, world
from rulesim.kernel.lib.random.rng import below, chain

# Whether lists may be changed in place at all.
IN_PLACE = given()

# The low bits of a list's word hold its size, and the others its start.
LIST_SIZE_BITS = 32
# What `usage` says of a word of the heap: it is in use; it is free for the list before it to grow
# into; or it starts a list that has only one holder.
USED = 0
SPARE = 1
SOLE = 2
# A list of up to this many words is handled by the simplest means.
SHORT = 32
# A list of more words than this may be indexed. See `indexes/list_index.py`.
LONG = 128
# What stands in a long list of entities in place of one that was removed.
GAP = -1
# How many items `fill_bytes` writes, and so how far beyond a new block it may reach.
OVERSHOOT = 32
# The size of the forwarding table. It remembers where long, shared lists went during a collection,
# so that each is usually copied only once.
FORWARDING_ENTRIES = 1024


def list_start(items: int) -> int:
    return items >> LIST_SIZE_BITS


def list_size(items: int) -> int:
    return items & ((1 << LIST_SIZE_BITS) - 1)


def list_end(items: int) -> int:
    return list_start(items) + list_size(items)


def list_of(start: int, size: int) -> int:
    """Return the list that has `size` words from `start`."""
    return start << LIST_SIZE_BITS | size if size > 0 else 0


def list_shared(items: int) -> int:
    """Mark a list as having more than one holder, and return it. Call this on copying its word."""
    if usage[list_start(items)] == SOLE:
        usage[list_start(items)] = USED
    return items


def is_sole(items: int) -> bool:
    """Return whether a list has one holder, and so may be changed in place."""
    return usage[list_start(items)] == SOLE


def list_allocated(size: int, room: int) -> int:
    """Take a block of `room` words for a list of `size`, and return where it starts.

    The heap then has `OVERSHOOT` words to spare, so that loops can work in whole strides.
    """
    start = world.heap_size
    world.work += room
    reserve(heap, start + room + OVERSHOOT)
    world.heap_size = start + room
    world.longest_list = max(world.longest_list, room)
    mark_usage(start, start + size, USED)
    mark_usage(start + size, start + room, SPARE)
    usage[start + room] = USED
    if IN_PLACE and size > 0:
        usage[start] = SOLE
    return start


def mark_usage(start: int, end: int, mark: int) -> None:
    """Set the usage from `start` up to `end`, and perhaps of `OVERSHOOT` words more."""
    while True:
        fill_bytes(usage, start, mark)
        start += OVERSHOOT
        if start >= end:
            break


def room_for(size: int) -> int:
    """Return how many words to take for a list that may grow. A small heap can spare more."""
    return size + (size >> 1) + (12 if world.heap_size < 32768 else 3)


@hot
def list_copy(items: int, size: int, room: int) -> int:
    """Return a new list of `size` words that starts as `items` does, with capacity `room`."""
    start, source = list_allocated(size, room), list_start(items)
    for i in range(min(size, list_size(items))):
        heap[start + i] = heap[source + i]
    return list_of(start, size)


def list_from_stack(first: int, count: int, stride: int, width: int) -> int:
    """Return a new list of `count` items of `width` words, `stride` apart on the stack."""
    return 0 if count == 0 else list_gathered(first, count, stride, width)


@shared
def list_gathered(first: int, count: int, stride: int, width: int) -> int:
    """Do the general case of `list_from_stack`."""
    size = count * width
    start = list_allocated(size, size + min(size >> 1, 8))
    if stride == width:
        for i in range(size):
            heap[start + i] = stack[first + i]
    else:
        for word in range(width):
            for i in range(count):
                heap[start + i * width + word] = stack[first + i * stride + word]
    return list_of(start, size)


@hot
def list_shuffled(first: int, count: int, width: int, most: int) -> int:
    """Return a new list of at most `most` of the items on the stack, in the order of their hashes.

    Each of the `count` records there is a hash, and then an item of `width` words.
    """
    order = first + count * (width + 1)
    reserve(stack, order + count)
    for i in range(count):
        stack[order + i] = stack[first + i * (width + 1)] >> 31 << 31 | i
    sort_hashes(order, order + count)
    world.work += 8 * count
    count = min(count, most)
    start = list_allocated(count * width, count * width)
    for word in range(width):
        for i in range(count):
            source = first + (stack[order + i] & (1 << 31) - 1) * (width + 1)
            heap[start + i * width + word] = stack[source + 1 + word]
    return list_of(start, count * width)


def list_to_change(items: int) -> int:
    """Return the list if it may be changed in place, or else a copy that may."""
    return items if is_sole(items) else list_copy(items, list_size(items), list_size(items))


def packed_to_change(items: int, size: int) -> int:
    """Return a packed value's list, of `size` words, so that it may be changed in place.

    Such a list is too long to copy at each change, so this holds even without `IN_PLACE`.
    """
    return items if items != 0 and is_sole(items) else packed_copy(items, size)


@shared
def packed_copy(items: int, size: int) -> int:
    """Return a new list of `size` words with one holder: a copy, or zeros for the empty list."""
    copied = list_copy(items, size, size)
    for at in range(list_start(copied) + list_size(items), list_end(copied)):
        heap[at] = 0
    usage[list_start(copied)] = SOLE
    return copied


def list_longer(items: int, extra: int) -> int:
    """Return the list with `extra` words more at its end, which the caller then writes."""
    if extra == 1 and items != 0 and usage[list_end(items)] == SPARE:
        usage[list_end(items)] = USED
        return items + 1
    return list_grown(items, extra)


@shared
def list_grown(items: int, extra: int) -> int:
    """Do the general case of `list_longer`: take spare words, or move to a larger block."""
    end = list_end(items)
    free = 0
    while items != 0 and free < extra and usage[end + free] == SPARE:
        free += 1
    size = list_size(items) + extra
    if free < extra:
        return list_copy(items, size, room_for(size))
    for i in range(extra):
        usage[end + i] = USED
    return items + extra


@shared
def list_joined(items: int, more: int) -> int:
    """Return the concatenation of two lists."""
    joined = list_longer(items, list_size(more))
    for i in range(list_size(more)):
        heap[list_start(joined) + list_size(items) + i] = heap[list_start(more) + i]
    return joined


@shared
def list_between(items: int, start: int, end: int) -> int:
    """Return the part of a list from heap index `start` up to `end`, which replaces the list."""
    if is_sole(items):
        usage[list_start(items)] = USED
        for at in range(end, list_end(items)):
            usage[at] = SPARE
        if start < end:
            usage[start] = SOLE
    return list_of(start, end - start)


@shared
def list_without(items: int, at: int, width: int) -> int:
    """Return a list without the `width` words at heap index `at`, by moving the shorter side."""
    start = list_start(items)
    end = list_end(items)
    if at > start and at + width < end and not is_sole(items):
        items = list_copy(items, end - start, end - start)
        at += list_start(items) - start
        start = list_start(items)
        end = list_end(items)
    if at - start < end - at - width:
        for back in range(at - start):
            heap[at + width - 1 - back] = heap[at - 1 - back]
        return list_between(items, start + width, end)
    for i in range(at, end - width):
        heap[i] = heap[i + width]
    return list_between(items, start, end - width)


def pin_lists() -> None:
    """Keep the lists made so far from `free_lists_from`. Call this on caching one."""
    world.heap_pinned = world.heap_size


def free_lists_from(mark: int) -> None:
    """Free the lists that have been made since the heap's size was `mark`, down to a cached one."""
    world.heap_size = min(max(mark, world.heap_pinned), world.heap_size)
    usage[world.heap_size] = USED


def forget_moves() -> None:
    """Clear the forwarding table, which lies at the bottom of the stack during a collection."""
    reserve(stack, world.stack_floor + 2 * FORWARDING_ENTRIES)
    for i in range(FORWARDING_ENTRIES):
        stack[world.stack_floor + 2 * i] = 0


def place_of_move(items: int) -> int:
    """Return the stack index of a list's forwarding entry, or -1 if it is short or not shared.

    An entry is two words: the list before the collection, and after it.
    """
    if list_size(items) <= SHORT or is_sole(items):
        return -1
    return world.stack_floor + 2 * (
        (list_start(items) + list_size(items)) % (FORWARDING_ENTRIES - 3)
    )


@shared
def list_evacuated(items: int, garbage_end: int) -> int:
    """Copy a list in use to the heap's end, and return it as it will be after `drop_garbage`.

    `garbage_end` is the heap's size when the collection began. Lists below the floor never move.
    """
    if items == 0 or list_start(items) < world.heap_floor:
        return items
    entry = place_of_move(items)
    if entry >= 0 and stack[entry] == items:
        return stack[entry + 1]
    size = list_size(items)
    # An indexed list needs room for its gaps, or it would move again and lose its place in indexes.
    spare = size >> 1 if world.has_indexes and size > LONG else size >> 2
    moved = list_copy(items, size, size + spare + 1)
    final = list_of(list_start(moved) - garbage_end + world.heap_floor, size)
    if entry >= 0:
        list_shared(moved)
        stack[entry], stack[entry + 1] = items, final
    return final


@shared
def drop_garbage(garbage_end: int) -> None:
    """End a collection, by moving the evacuated lists down to the heap's floor."""
    live = world.heap_size - garbage_end
    for i in range(live):
        heap[world.heap_floor + i] = heap[garbage_end + i]
        usage[world.heap_floor + i] = usage[garbage_end + i]
    world.heap_size = world.heap_floor + live
    world.heap_kept, world.heap_pinned = world.heap_size, 0
    usage[world.heap_size] = USED


def count_repeats(items: int, top: int) -> int:
    """Prepare for `repeats_before`, and return the new top of the stack."""
    return top if list_size(items) <= SHORT else push_repeats(items, top)


def repeats_before(items: int, at: int, pushed: int) -> int:
    """Return how often the word at heap index `at` has occurred earlier in its list.

    `pushed` is the `top` that `count_repeats` was given.
    """
    if list_size(items) > SHORT:
        return stack[pushed + at - list_start(items)]
    repeats = 0
    for earlier in range(list_start(items), at):
        repeats += int(heap[earlier] == heap[at])
    return repeats


@shared
def push_repeats(items: int, top: int) -> int:
    """Push, for each word of a list, how often it has occurred earlier. Return the new top."""
    size = list_size(items)
    start = list_start(items)
    # A hash table with linear probing holds, for each distinct word, its latest index plus 1.
    table = top + size
    reserve(stack, table + 3 * size)
    for at in range(table, table + 3 * size):
        stack[at] = 0
    for i in range(size):
        at = table + below(chain(0, heap[start + i]), 2 * size)
        while stack[at] != 0 and heap[start + stack[at] - 1] != heap[start + i]:
            at += 1
        stack[top + i] = stack[top + stack[at] - 1] + 1 if stack[at] != 0 else 0
        stack[at] = i + 1
    return table


def lists_equal(a: int, b: int, of_floats: bool) -> bool:
    """Return whether two lists hold equal words. Floats compare by value, so -0.0 equals 0.0."""
    same = list_size(a) == list_size(b)
    for i in range(min(list_size(a), list_size(b))):
        x = heap[list_start(a) + i]
        y = heap[list_start(b) + i]
        same = same and (bits_float(x) == bits_float(y) if of_floats else x == y)
    return same
