"""Explicitly vectorised LLVM functions for `keep_close`, `count_equal` and `rank_words`.

`kernel/intrinsics.py` defines what they mean, in Python. They use LLVM's portable vector types, so
any processor can run them. All read past the items that they are asked about, and then discount
the extra lanes.
"""

# For each mask of 8 bits, the positions of its set bits, a byte each. This table packs the chosen
# lanes together, since LLVM's own `compress` is slow where there is no such instruction.
_RANKS = ", ".join(
    f"i64 {int.from_bytes(bytes(bit for bit in range(8) if mask >> bit & 1), 'little')}"
    for mask in range(256)
)
# The shuffle masks that take the x and the y out of eight (x, y) pairs.
_EVEN, _ODD = (", ".join(f"i32 {2 * lane + half}" for lane in range(8)) for half in (0, 1))


def _lane_numbers(lanes: int, type: str) -> str:
    """Return the items of a constant vector whose lanes hold 0, 1, 2 and so on."""
    return ", ".join(f"{type} {lane}" for lane in range(lanes))


def _broadcast(name: str, lanes: int, type: str) -> str:
    """Return IR that defines the vector `%{name}s`, with the argument `%{name}` in each lane."""
    vector = f"<{lanes} x {type}>"
    return f"""%{name}.0 = trunc i64 %{name} to {type}
  %{name}.1 = insertelement {vector} poison, {type} %{name}.0, i64 0
  %{name}s = shufflevector {vector} %{name}.1, {vector} poison, <{lanes} x i32> zeroinitializer"""


# Each turn takes eight places, computes their squared distances, and appends the indexes of the
# close ones to `found`. The end subtracts those that lay beyond `count`.
_KEEP_CLOSE = f"""
@ranks = internal constant [256 x i64] [{_RANKS}]

define internal {{i64, i64}} @keep_close(ptr %found, ptr %places,
    i64 %count, i64 %centre, i64 %skip, i64 %most) nounwind {{
entry:
  {_broadcast("centre", 8, "i32")}
  {_broadcast("skip", 8, "i32")}
  {_broadcast("most", 8, "i32")}
  %centre.pairs = bitcast <8 x i32> %centres to <16 x i16>
  %skipped = sub <8 x i32> %skips, <{_lane_numbers(8, "i32")}>
  br label %scan
scan:
  %at = phi i64 [0, %entry], [%at.next, %scan]
  %end = phi i64 [0, %entry], [%end.next, %scan]
  %first = phi <8 x i32> [zeroinitializer, %entry], [%first.next, %scan]
  %far = phi <8 x i32> [zeroinitializer, %entry], [%far.next, %scan]
  %from = getelementptr i32, ptr %places, i64 %at
  %pairs = load <16 x i16>, ptr %from, align 4
  %gaps.16 = sub <16 x i16> %pairs, %centre.pairs
  %gaps = sext <16 x i16> %gaps.16 to <16 x i32>
  %squares = mul <16 x i32> %gaps, %gaps
  %across = shufflevector <16 x i32> %squares, <16 x i32> poison, <8 x i32> <{_EVEN}>
  %down = shufflevector <16 x i32> %squares, <16 x i32> poison, <8 x i32> <{_ODD}>
  %sums = add <8 x i32> %across, %down
  %within = icmp ule <8 x i32> %sums, %mosts
  %other = icmp ne <8 x i32> %first, %skipped
  %close = and <8 x i1> %within, %other
  %further = call <8 x i32> @llvm.umax.v8i32(<8 x i32> %far, <8 x i32> %sums)
  %far.next = select <8 x i1> %close, <8 x i32> %further, <8 x i32> %far
  %mask.8 = bitcast <8 x i1> %close to i8
  %mask = zext i8 %mask.8 to i64
  %row = getelementptr i64, ptr @ranks, i64 %mask
  %ranks.8 = load <8 x i8>, ptr %row, align 8
  %ranks = zext <8 x i8> %ranks.8 to <8 x i32>
  %slots = add <8 x i32> %ranks, %first
  %to = getelementptr i32, ptr %found, i64 %end
  store <8 x i32> %slots, ptr %to, align 4
  %kept = call i64 @llvm.ctpop.i64(i64 %mask)
  %end.next = add i64 %end, %kept
  %at.next = add i64 %at, 8
  %first.next = add <8 x i32> %first, splat (i32 8)
  %is.more = icmp slt i64 %at.next, %count
  br i1 %is.more, label %scan, label %done
done:
  %left = sub i64 %count, %at
  %past = shl i64 -1, %left
  %beyond = and i64 %mask, %past
  %extra = call i64 @llvm.ctpop.i64(i64 %beyond)
  %total = sub i64 %end.next, %extra
  %furthest.32 = call i32 @llvm.vector.reduce.umax.v8i32(<8 x i32> %far.next)
  %furthest = zext i32 %furthest.32 to i64
  %half = insertvalue {{i64, i64}} poison, i64 %total, 0
  %both = insertvalue {{i64, i64}} %half, i64 %furthest, 1
  ret {{i64, i64}} %both
}}"""

# Each turn compares 16 bytes of one row, and adds to a count for each lane. The end sums the first
# `side` lanes.
_COUNT_EQUAL = f"""
define internal i64 @count_equal(ptr %array,
    i64 %start, i64 %stride, i64 %side, i64 %value) nounwind alwaysinline {{
entry:
  {_broadcast("value", 16, "i8")}
  {_broadcast("side", 16, "i8")}
  br label %scan
scan:
  %row = phi i64 [0, %entry], [%row.next, %scan]
  %at = phi i64 [%start, %entry], [%at.next, %scan]
  %counts = phi <16 x i8> [zeroinitializer, %entry], [%counts.next, %scan]
  %from = getelementptr i8, ptr %array, i64 %at
  %items = load <16 x i8>, ptr %from, align 1
  %equal = icmp eq <16 x i8> %items, %values
  %ones = zext <16 x i1> %equal to <16 x i8>
  %counts.next = add <16 x i8> %counts, %ones
  %at.next = add i64 %at, %stride
  %row.next = add i64 %row, 1
  %is.more = icmp slt i64 %row.next, %side
  br i1 %is.more, label %scan, label %done, !llvm.loop !3
done:
  %wanted = icmp sgt <16 x i8> %sides, <{_lane_numbers(16, "i8")}>
  %kept = select <16 x i1> %wanted, <16 x i8> %counts.next, <16 x i8> zeroinitializer
  %total.8 = call i8 @llvm.vector.reduce.add.v16i8(<16 x i8> %kept)
  %total = zext i8 %total.8 to i64
  ret i64 %total
}}"""

# Each turn of the outer loop takes eight words, and compares them with every word.
_RANK_WORDS = """
define internal void @rank_words(ptr %array, i64 %start, i64 %count, i64 %target) nounwind {
entry:
  %words = getelementptr i64, ptr %array, i64 %start
  %ranks = getelementptr i64, ptr %array, i64 %target
  br label %test
test:
  %at = phi i64 [0, %entry], [%at.next, %store]
  %is.left = icmp slt i64 %at, %count
  br i1 %is.left, label %load, label %done
load:
  %from = getelementptr i64, ptr %words, i64 %at
  %eight = load <8 x i64>, ptr %from, align 8
  br label %compare
compare:
  %other = phi i64 [0, %load], [%other.next, %compare]
  %less = phi <8 x i64> [zeroinitializer, %load], [%less.next, %compare]
  %place = getelementptr i64, ptr %words, i64 %other
  %word = load i64, ptr %place
  %word.0 = insertelement <8 x i64> poison, i64 %word, i64 0
  %copies = shufflevector <8 x i64> %word.0, <8 x i64> poison, <8 x i32> zeroinitializer
  %is.less = icmp slt <8 x i64> %copies, %eight
  %ones = zext <8 x i1> %is.less to <8 x i64>
  %less.next = add <8 x i64> %less, %ones
  %other.next = add i64 %other, 1
  %goes.on = icmp slt i64 %other.next, %count
  br i1 %goes.on, label %compare, label %store, !llvm.loop !3
store:
  %to = getelementptr i64, ptr %ranks, i64 %at
  store <8 x i64> %less.next, ptr %to, align 8
  %at.next = add i64 %at, 8
  br label %test
done:
  ret void
}
"""

# For each primitive: its IR, how many of its first arguments are arrays, and how many ints it
# returns.
VECTOR_LOOPS = {
    "rank_words": (_RANK_WORDS, 1, 0),
    "keep_close": (_KEEP_CLOSE, 2, 2),
    "count_equal": (_COUNT_EQUAL, 1, 1),
}
