"""Sorts stretches of the stack, using the space above them."""

from rulesim.runtime.support.intrinsics import hot, reserve, scaled, shared
from rulesim.runtime.support.maths import from_sortable
from rulesim.runtime.support.state import stack

# Up to here, counting the smaller words beats a merge: it has no branch to mispredict.
FEW = 64
LARGEST = 0x7FFFFFFFFFFFFFFF


@hot
def sort_slots(start: int, end: int) -> None:
    """Sorts words that all differ."""
    count = end - start
    if count > FEW:
        sort_records(start, count, 1, 1)
    elif count > 1:
        reserve(stack, end + count + 8)
        for i in range(count):
            stack[end + i] = stack[start + i]
        for i in range(8):
            stack[end + count + i] = LARGEST
        for i in range(count):
            word = stack[end + i]
            rank = 0
            for block in range((count + 7) >> 3):
                for lane in range(8):
                    rank += int(stack[end + 8 * block + lane] < word)
            stack[start + rank] = word


def comes_before(a: int, b: int, keys: int) -> bool:
    for key in range(keys):
        if stack[a + key] != stack[b + key]:
            return stack[a + key] < stack[b + key]
    return False


@shared
def sort_records(start: int, count: int, width: int, keys: int) -> None:
    """A stable merge sort of records of `width` words, by their first `keys` words."""
    size = count * width
    reserve(stack, start + 2 * size)
    source = start
    target = start + size
    run = width
    while run < size:
        first = 0
        while first < size:
            middle = min(first + run, size)
            last = min(middle + run, size)
            left = first
            right = middle
            for out in range(first, last, width):
                taken = left
                if left == middle or (
                    right < last and comes_before(source + right, source + left, keys)
                ):
                    taken = right
                    right += width
                else:
                    left += width
                for word in range(width):
                    stack[target + out + word] = stack[source + taken + word]
            first = last
        source, target = target, source
        run *= 2
    if source != start:
        for word in range(size):
            stack[start + word] = stack[source + word]


@hot
def sort_hashes(start: int, end: int) -> None:
    """Sorts evenly spread 63-bit words in linear time: into buckets, then by insertion."""
    count = end - start
    starts = end + count
    reserve(stack, starts + count + 1)
    for bucket in range(count + 1):
        stack[starts + bucket] = 0
    for i in range(count):
        word = stack[start + i]
        stack[end + i] = word
        stack[starts + 1 + scaled(word, count)] += 1
    total = 0
    for bucket in range(count):
        total += stack[starts + bucket]
        stack[starts + bucket] = total
    for i in range(count):
        word = stack[end + i]
        bucket = starts + scaled(word, count)
        stack[start + stack[bucket]] = word
        stack[bucket] += 1
    for i in range(start + 1, end):
        word = stack[i]
        while i > start and stack[i - 1] > word:
            stack[i] = stack[i - 1]
            i -= 1
        stack[i] = word


@shared
def quantile(start: int, end: int, share: float) -> float:
    """Interpolates between the two nearest values, as spreadsheets and NumPy do."""
    sort_records(start, end - start, 1, 1)
    position = share * float(end - start - 1)
    low = from_sortable(stack[start + int(position)])
    high = from_sortable(stack[min(start + int(position) + 1, end - 1)])
    return low + (high - low) * (position - float(int(position)))
