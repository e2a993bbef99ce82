"""The primitives that are a loop over vectors, as LLVM functions. Any processor can run them."""

# For each mask of 8 bits, the ranks of those that are set, a byte each. LLVM's own `compress` is
# slow where there is no such instruction.
_RANKS = ", ".join(
    f"i64 {int.from_bytes(bytes(bit for bit in range(8) if mask >> bit & 1), 'little')}"
    for mask in range(256)
)
_EVEN, _ODD = (", ".join(f"i32 {2 * lane + half}" for lane in range(8)) for half in (0, 1))

KEEP_CLOSE = f"""
@ranks = internal constant [256 x i64] [{_RANKS}]

define internal i64 @keep_close(ptr %found, ptr %places, i64 %count, i64 %centre, i64 %most) {{
entry:
  %centre.32 = trunc i64 %centre to i32
  %centre.1 = insertelement <8 x i32> poison, i32 %centre.32, i64 0
  %centre.8 = shufflevector <8 x i32> %centre.1, <8 x i32> poison, <8 x i32> zeroinitializer
  %centres = bitcast <8 x i32> %centre.8 to <16 x i16>
  %most.32 = trunc i64 %most to i32
  %most.1 = insertelement <8 x i32> poison, i32 %most.32, i64 0
  %mosts = shufflevector <8 x i32> %most.1, <8 x i32> poison, <8 x i32> zeroinitializer
  br label %scan
scan:
  %at = phi i64 [0, %entry], [%at.next, %scan]
  %end = phi i64 [0, %entry], [%end.next, %scan]
  %first = phi <8 x i32> [zeroinitializer, %entry], [%first.next, %scan]
  %from = getelementptr i32, ptr %places, i64 %at
  %pairs = load <16 x i16>, ptr %from, align 4
  %gaps.16 = sub <16 x i16> %pairs, %centres
  %gaps = sext <16 x i16> %gaps.16 to <16 x i32>
  %squares = mul <16 x i32> %gaps, %gaps
  %across = shufflevector <16 x i32> %squares, <16 x i32> poison, <8 x i32> <{_EVEN}>
  %down = shufflevector <16 x i32> %squares, <16 x i32> poison, <8 x i32> <{_ODD}>
  %sums = add <8 x i32> %across, %down
  %close = icmp ule <8 x i32> %sums, %mosts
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
  %result = sub i64 %end.next, %extra
  ret i64 %result
}}"""
