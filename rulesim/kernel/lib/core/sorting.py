"""Kernels that sort a range of the scratch array `stack` in place, using the space above it."""

from rulesim.kernel.intrinsics import SCRATCH, count_ones, hot, ints, rank_words, reserve, shared
from rulesim.kernel.lib.core.maths import from_sortable
from rulesim.kernel.lib.core.state import stack, world
from rulesim.kernel.lib.random.rng import chain, steady_below

# Up to this many words, counting the smaller ones beats a merge: it has no branch to mispredict.
FEW = 48
# `rank_words` needs this many words to spare.
LANES = 8
LARGEST = 0x7FFFFFFFFFFFFFFF
# Up to this many least records are found one by one.
FEW_SELECTED = 4
# Up to this many tied items are always compared by their hashes.
FEW_TIES = 8
# The record of a tied item is its order, its identity, and the word to return if it wins.
TIE_WIDTH = 3

# The histograms of `sort_hashes`: that of the low digit, and then that of the high.
digit_counts = ints(SCRATCH, bits=32)


@hot
def sort_slots(start: int, end: int, bound: int) -> None:
    """Sort distinct ints from 0 up to `bound`, such as the row numbers of a table.

    It takes whichever is cheapest of a bitmap, ranking by comparison, and a merge sort.
    """
    count = end - start
    words = (bound + 31) >> 5
    if count < 2:
        return
    if words < count * min(count, FEW) // 6:
        rank_by_bits(start, count, words)
    elif count <= FEW:
        rank_by_comparing(start, count)
    else:
        sort_records(start, count, 1, 1)


def rank_by_bits(start: int, count: int, words: int) -> None:
    """Sort distinct ints by setting their bits in a bitmap of `words` words, and counting.

    Each word of the bitmap has 32 bits in its low half, and in its high half the number of set bits
    before them. That gives each int its rank.
    """
    copies = start + count
    bitmap = copies + count
    reserve(stack, bitmap + words)
    for at in range(bitmap, bitmap + words):
        stack[at] = 0
    for i in range(count):
        slot = stack[start + i]
        stack[copies + i] = slot
        stack[bitmap + (slot >> 5)] |= 1 << (slot & 31)
    before = 0
    for at in range(bitmap, bitmap + words):
        bits = stack[at]
        stack[at] = before << 32 | bits
        before += count_ones(bits)
    for i in range(copies, bitmap):
        slot = stack[i]
        word = stack[bitmap + (slot >> 5)]
        stack[start + (word >> 32) + count_ones(word & (1 << (slot & 31)) - 1)] = slot


def rank_by_comparing(start: int, count: int) -> None:
    """Sort a few distinct words, by counting for each how many are smaller."""
    copies = start + count
    ranks = copies + count + LANES
    reserve(stack, ranks + count + LANES)
    rank_words(stack, start, count, ranks)
    for i in range(count):
        stack[copies + stack[ranks + i]] = stack[start + i]
    copy_words(start, copies, count)


def copy_words(target: int, source: int, count: int) -> None:
    """Copy words to a lower place in the stack."""
    for i in range(count):
        stack[target + i] = stack[source + i]


def place_by_rank(start: int, count: int, width: int, copies: int) -> None:
    """Sort a few records by their first words, stably, using the stack from `copies` up."""
    firsts = copies + count * width
    ranks = firsts + count + LANES
    reserve(stack, ranks + count + LANES)
    for i in range(count):
        stack[firsts + i] = stack[start + i * width]
    rank_words(stack, firsts, count, ranks)
    # From here on, `firsts` holds where the next record of each rank goes.
    for i in range(count):
        stack[firsts + i] = copies + i * width
    for i in range(count):
        at = stack[firsts + stack[ranks + i]]
        stack[firsts + stack[ranks + i]] = at + width
        for word in range(width):
            stack[at + word] = stack[start + i * width + word]
    copy_words(start, copies, count * width)
    world.work += 8 * count


def record_precedes(a: int, b: int, keys: int) -> bool:
    """Return whether the record at stack index `a` has lesser keys than the one at `b`."""
    for key in range(keys):
        if stack[a + key] != stack[b + key]:
            return stack[a + key] < stack[b + key]
    return False


@shared
def sort_records(start: int, count: int, width: int, keys: int) -> None:
    """Sort `count` records of `width` words by their first `keys` words.

    It is a stable, bottom-up merge sort, which returns at once if the records are already in order.
    With one key, its first runs are sorted by ranking.
    """
    size = count * width
    at = start + width
    while at < start + size and not record_precedes(at, at - width, keys):
        at += width
    if at >= start + size:
        return
    run = width
    if keys == 1:
        run = width * (count if count <= 2 * FEW else FEW)
        for first in range(start, start + size, run):
            place_by_rank(first, min(run, start + size - first) // width, width, start + size)
    reserve(stack, start + 2 * size)
    source = start
    target = start + size
    while run < size:
        world.work += 8 * count
        first = 0
        while first < size:
            middle = min(first + run, size)
            last = min(middle + run, size)
            left = first
            right = middle
            for out in range(first, last, width):
                takes_right = left == middle or (
                    right < last and record_precedes(source + right, source + left, keys)
                )
                chosen = right if takes_right else left
                right += width * int(takes_right)
                left += width * int(not takes_right)
                for word in range(width):
                    stack[target + out + word] = stack[source + chosen + word]
            first = last
        source, target = target, source
        run *= 2
    if source != start:
        copy_words(start, source, size)


@hot
def sort_least(start: int, count: int, width: int, wanted: int) -> None:
    """Put the `wanted` records with the least first words in order, ahead of the others.

    For a few, it is a selection sort, which does not keep the order of ties.
    """
    if wanted > FEW_SELECTED:
        sort_records(start, count, width, 1)
        return
    end = start + count * width
    for first in range(start, min(start + wanted * width, end), width):
        least, key = first, stack[first]
        for at in range(first + width, end, width):
            least = at if stack[at] < key else least
            key = min(key, stack[at])
        for word in range(width):
            stack[first + word], stack[least + word] = stack[least + word], stack[first + word]
    world.work += wanted * count


@shared
def without_repeats(start: int, end: int) -> int:
    """Sort pairs of words by their first, drop repeats of that word, and return the new end."""
    sort_records(start, end - start >> 1, 2, 1)
    new_end = start
    for at in range(start, end, 2):
        if at == start or stack[at] != stack[new_end - 2]:
            stack[new_end], stack[new_end + 1] = stack[at], stack[at + 1]
            new_end += 2
    return new_end


def sort_turns(start: int, end: int) -> None:
    """Do the same as `sort_hashes`, but with no call for the two turns of a game's two players."""
    if end - start == 2:
        first, second = stack[start], stack[start + 1]
        stack[start], stack[start + 1] = min(first, second), max(first, second)
    elif end - start > 2:
        sort_hashes(start, end)


@hot
def sort_hashes(start: int, end: int) -> None:
    """Sort distinct, evenly spread 63-bit words in linear time.

    A radix sort by the two highest digits leaves few out of order, and an insertion sort finishes.
    """
    count = end - start
    if count <= FEW:
        rank_by_comparing(start, count)
        return
    # With eight times as many pairs of digits as words, few words are left out of order.
    bits = 1
    while 1 << 2 * bits < 8 * count and bits < 15:
        bits += 1
    digits = 1 << bits
    high = 63 - bits
    low = high - bits
    reserve(stack, end + count)
    reserve(digit_counts, 2 * digits)
    for digit in range(2 * digits):
        digit_counts[digit] = 0
    for i in range(start, end):
        digit_counts[stack[i] >> low & digits - 1] += 1
        digit_counts[digits + (stack[i] >> high)] += 1
    low_total = 0
    high_total = 0
    for digit in range(digits):
        low_total, digit_counts[digit] = low_total + digit_counts[digit], low_total
        high_total, digit_counts[digits + digit] = (
            high_total + digit_counts[digits + digit],
            high_total,
        )
    for i in range(start, end):
        word = stack[i]
        digit = word >> low & digits - 1
        stack[end + digit_counts[digit]] = word
        digit_counts[digit] += 1
    for i in range(end, end + count):
        word = stack[i]
        digit = digits + (word >> high)
        stack[start + digit_counts[digit]] = word
        digit_counts[digit] += 1
    for i in range(start + 1, end):
        word = stack[i]
        if stack[i - 1] > word:
            while i > start and stack[i - 1] > word:
                stack[i] = stack[i - 1]
                i -= 1
            stack[i] = word


def tie_rank(rng_key: int, ties: int) -> int:
    """Return the rank of the winner among many tied items."""
    return steady_below(chain(rng_key, -1), ties)


@shared
def break_tie(start: int, end: int, rng_key: int, is_large: bool) -> int:
    """Return the last word of a random one of the records of tied items.

    Many ties from a source that `is_large` go by `tie_rank`. Otherwise the least hash wins. An
    item may be in a list twice, so its hash includes how often its identity has come before.
    """
    ties = (end - start) // TIE_WIDTH
    sort_records(start, ties, TIE_WIDTH, 1)
    if is_large and ties > FEW_TIES:
        return stack[start + TIE_WIDTH * tie_rank(rng_key, ties) + 2]
    winner, least = 0, LARGEST
    for at in range(start, end, TIE_WIDTH):
        repeats = 0
        for earlier in range(start, at, TIE_WIDTH):
            repeats += int(stack[earlier + 1] == stack[at + 1])
        word, hashed = stack[at + 2], chain(rng_key, chain(stack[at + 1], repeats))
        winner = word if hashed <= least else winner
        least = min(least, hashed)
    return winner


@shared
def quantile(start: int, end: int, share: float) -> float:
    """Return a quantile of floats that were pushed as `sortable` words, and leave them sorted.

    It interpolates between the two nearest values, as spreadsheets and NumPy do.
    """
    sort_records(start, end - start, 1, 1)
    position = share * float(end - start - 1)
    low = from_sortable(stack[start + int(position)])
    high = from_sortable(stack[min(start + int(position) + 1, end - 1)])
    return low + (high - low) * (position - float(int(position)))
