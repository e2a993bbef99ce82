"""Defines the built-in functions of vecs, which are 2D vectors, and of positions in the space.

Each `define` gives a signature, a kernel expression and the text for the manual. In the expression,
`{v.x}` and `{v.y}` are the parts of the argument `v`. A parameter of the type `position` takes a
vec, or an entity that has a `pos`. See `ir.nodes.Builtin` for the options.
"""

from rulesim.language.ir.builtins.registry import define

define(
    "length(v: vec) -> float", "length({v.x}, {v.y})", "The length of a vec.", takes_any_float=True
)
define(
    "unit(v: vec) -> vec",
    "unit({v.x}, {v.y})",
    "A vec of length 1 in the same direction. `(0, 0)` stays `(0, 0)`.",
    always_finite=True,
)
define(
    "limit(v: vec, most: float) -> vec",
    "limit({v.x}, {v.y}, {most})",
    "The vec, shortened to the length `most` if it is longer.",
    needs=("{most} >= 0.0", "a length of 0 or more"),
    always_finite=True,
)
define(
    "dot(a: vec, b: vec) -> float",
    "{a.x} * {b.x} + {a.y} * {b.y}",
    "The dot product.",
    takes_any_float=True,
)
define(
    "cross(a: vec, b: vec) -> float",
    "{a.x} * {b.y} - {a.y} * {b.x}",
    "The 2D cross product: `a.x * b.y - a.y * b.x`.",
    takes_any_float=True,
)
define(
    "rotate(v: vec, angle: float) -> vec",
    "rotate({v.x}, {v.y}, {angle})",
    "The vec, rotated by an angle in radians from the x axis toward the y axis.",
)
define(
    "angle(v: vec) -> float",
    "atan2({v.y} + 0.0, {v.x} + 0.0)",
    "The angle of a vec from the x axis, in radians.",
    always_finite=True,
)
define(
    "offset(start: position, end: position) -> vec",
    "offset({start.x}, {start.y}, {end.x}, {end.y})",
    "The vec from `start` to `end`, taking the shortest way if the space wraps. With one "
    "argument, it starts from this entity.",
)
define(
    "distance(start: position, end: position) -> float",
    "distance({start.x}, {start.y}, {end.x}, {end.y})",
    "The distance from `start` to `end`, taking the shortest way if the space wraps. With one "
    "argument, it is measured from this entity.",
)
define(
    "inside(p: position) -> bool", "inside({p.x}, {p.y})", "Whether a position is inside the space."
)
define(
    "torus_size() -> vec",
    "torus_size()",
    "The width and height of a space that wraps, or `(0, 0)` if it does not wrap.",
    always_finite=True,
    reads_space=True,
)
define("has_hexes() -> bool", "has_hexes()", "Whether the cells are hexagons.", reads_space=True)
