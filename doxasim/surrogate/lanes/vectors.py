"""A value for each lane, as a type in numba's compiled code.

Operators work lane by lane, and a plain number stands for itself in every lane. LLVM turns them into the vector
instructions of whichever CPU it runs on. numba would not do so by itself for loops this short.

An array of lanes is two-dimensional, by (row, lane). `lanes` is a tuple with an entry for each lane, since a tuple's
length is known when the code is compiled.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from doxasim.prefetching import intrinsic

_INDEX, _ADDRESS = ir.IntType(32), ir.IntType(64)
# Each operator's instruction, for whole numbers and for floats. Whole numbers count as unsigned.
_ARITHMETIC = {
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: (None, "fdiv"),
    operator.floordiv: ("udiv", None),
    operator.lshift: ("shl", None),
    operator.rshift: ("lshr", None),
    operator.and_: ("and_", None),
    operator.or_: ("or_", None),
    operator.xor: ("xor", None),
}
_IN_PLACE = {operator.iadd: operator.add, operator.imul: operator.mul}
_COMPARISONS = {operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.gt: ">", operator.ge: ">="}


class Vector(types.Type):
    """The numba type of a SIMD vector with `width` lanes of one `dtype`."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.width))


def _common(*operands: Any) -> Vector | None:
    """Return the type in which operands are combined. A mask counts as 0 or 1 beside numbers."""
    vectors = {one for one in operands if isinstance(one, Vector)}
    numeric = {one for one in vectors if one.dtype != types.boolean}
    return next(iter(numeric or vectors)) if len(numeric or vectors) == 1 else None


def _converted(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    """Emit the conversion of a number or a vector to the wanted type of vector."""
    target = context.get_value_type(wanted)
    if not isinstance(given, Vector):
        return _repeated(builder, context.cast(builder, value, given, wanted.dtype), wanted.width)
    if given == wanted:
        return value
    if isinstance(wanted.dtype, types.Float):
        return builder.uitofp(value, target)
    if isinstance(value.type.element, ir.FloatType):
        return builder.fptosi(value, target)
    return (builder.zext if value.type.element.width < target.element.width else builder.trunc)(value, target)


def _repeated(builder: Any, value: Any, width: int) -> Any:
    """Emit a vector that holds one scalar in all of its `width` lanes."""
    one = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, width)(None))


def _define(operation: Callable, emit: Callable[[Any, bool, Any, Any], Any], compares: bool) -> None:
    """Teach numba an operator between two vectors, or between a vector and a number."""

    @type_callable(operation)
    def typed(_: Any) -> Callable:
        def typer(left: Any, right: Any) -> Vector | None:
            common = _common(left, right)
            return Vector(types.boolean, common.width) if common and compares else common

        return typer

    def lowered(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common(*signature.args)
        assert common is not None
        left, right = (_converted(context, builder, *one, common) for one in zip(values, signature.args, strict=True))
        return emit(builder, isinstance(common.dtype, types.Float), left, right)

    for other in Vector, types.Number, types.Boolean:
        for operands in {(Vector, other), (other, Vector)}:
            lower_builtin(operation, *operands)(lowered)


def _calculation(names: tuple[str | None, str | None]) -> Callable:
    """Return a function that emits the first of these LLVM instructions for integers, and the second for floats."""
    return lambda builder, floats, left, right: getattr(builder, str(names[floats]))(left, right)


def _comparison(sign: str) -> Callable:
    return lambda builder, floats, *both: (builder.fcmp_ordered if floats else builder.icmp_unsigned)(sign, *both)


for _operation in (*_ARITHMETIC, *_IN_PLACE):
    _define(_operation, _calculation(_ARITHMETIC[_IN_PLACE.get(_operation, _operation)]), compares=False)
for _operation, _sign in _COMPARISONS.items():
    _define(_operation, _comparison(_sign), compares=True)


def _row(context: Any, builder: Any, kinds: Any, values: Any, vector: Vector) -> Any:
    """Emit the address of a row. The first two of `values` are the array and the row's number."""
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    start = builder.bitcast(data, context.get_value_type(vector).as_pointer())
    return builder.gep(start, [context.cast(builder, values[1], kinds[1], types.intp)])


@intrinsic
def load(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Return one row of an array of lanes."""
    vector = Vector(array.dtype, len(lanes))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _row(context, builder, signature.args, values, vector)
        return builder.load(address, align=1, typ=context.get_value_type(vector))

    return vector(array, row, lanes), emit


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """Write one row of an array of lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = Vector(array.dtype, vector.width)
        value = _converted(context, builder, values[2], vector, stored)
        builder.store(value, _row(context, builder, signature.args, values, stored), align=1)

    return types.void(array, row, vector), emit


@intrinsic
def filled(_: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    """Put a number in every lane, or convert a vector. A whole number that is too large wraps around."""
    wanted = Vector(dtype.dtype, len(lanes))
    return wanted(value, dtype, lanes), lambda context, builder, _, values: _converted(
        context, builder, values[0], value, wanted
    )


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Do what `np.where` does, lane by lane."""
    common = _common(chosen, other)
    assert common is not None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = (_converted(context, builder, values[place], signature.args[place], common) for place in (1, 2))
        return builder.select(values[0], *both)

    return common(mask, chosen, other), emit


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = builder.bitcast(values[0], ir.IntType(mask.width))
        return builder.icmp_unsigned("!=", packed, packed.type(0))

    return types.boolean(mask), emit


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda _, builder, __, values: builder.extract_element(values[0], _INDEX(0))


def _apart(builder: Any, vector: Any) -> list[Any]:
    """Emit each lane's number. Reading them back from memory is quicker than picking them out of a register."""
    if vector.type.count == 1:
        return [builder.extract_element(vector, _INDEX(0))]
    room = cgutils.alloca_once(builder, vector.type)
    builder.store(vector, room)
    # This does nothing, but hides from LLVM that the address is the same.
    kind = vector.type.element.as_pointer()
    first = builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [builder.bitcast(room, kind)], side_effect=False)
    return [builder.load(builder.gep(first, [_INDEX(lane)])) for lane in range(vector.type.count)]


def _lane_by_lane(context: Any, builder: Any, array: Any, value: Any, index: Any, by_lane: bool = False) -> list[tuple]:
    """Emit each lane's number and the address of its entry in a flat array or, `by_lane`, in an array of lanes."""
    data, width, found = context.make_array(array)(context, builder, value).data, index.type.count, []
    for lane, number in enumerate(_apart(builder, index)):
        place = builder.zext(number, _ADDRESS)
        if by_lane:
            place = builder.add(builder.mul(place, _ADDRESS(width)), _ADDRESS(lane))
        found.append((_INDEX(lane), builder.gep(data, [place])))
    return found


@intrinsic
def take(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` for each lane, as if the array were flat. It costs as much as a load for each lane."""
    vector = Vector(array.dtype, index.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        taken = context.get_value_type(vector)(ir.Undefined)
        for lane, address in _lane_by_lane(context, builder, array, *values):
            taken = builder.insert_element(taken, builder.load(address), lane)
        return taken

    return vector(array, index), emit


@intrinsic
def add_at(_: Any, array: Any, row: Any, amount: Any) -> Any:
    """Add an amount to each lane's own row of an array of lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        amounts = _converted(context, builder, values[2], amount, Vector(array.dtype, row.width))
        for lane, address in _lane_by_lane(context, builder, array, values[0], values[1], by_lane=True):
            builder.store(builder.add(builder.load(address), builder.extract_element(amounts, lane)), address)

    return types.void(array, row, amount), emit


@intrinsic
def take_four(_: Any, array: Any, index: Any) -> Any:
    """Return what `take` gives for `index` and for the three entries after it, at the cost of one load a lane."""
    vectors = types.UniTuple(Vector(array.dtype, index.width), 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        four, lanes = context.get_value_type(Vector(array.dtype, 4)), _lane_by_lane(context, builder, array, *values)
        rows = [builder.load(builder.bitcast(address, four.as_pointer()), align=1, typ=four) for _, address in lanes]
        if len(rows) == 1:
            return context.make_tuple(builder, vectors, [_shuffled(builder, rows[0], rows[0], [x]) for x in range(4)])
        # Each four lanes are transposed among themselves, in two steps that every CPU has an instruction for.
        first, second, third, fourth = (_joined(builder, rows[start::4]) for start in range(4))
        halves = zip(_interleaved(builder, first, second, 1), _interleaved(builder, third, fourth, 1), strict=True)
        columns = [column for one, other in halves for column in _interleaved(builder, one, other, 2)]
        return context.make_tuple(builder, vectors, columns)

    return vectors(array, index), emit


def _shuffled(builder: Any, one: Any, other: Any, places: list[int]) -> Any:
    """Emit a vector of the entries at these places, of two vectors that are laid end to end."""
    return builder.shuffle_vector(one, other, ir.VectorType(_INDEX, len(places))(places))


def _joined(builder: Any, parts: list[Any]) -> Any:
    """Emit one vector of these, whose number is a power of two."""
    if len(parts) == 1:
        return parts[0]
    halves = [_joined(builder, half) for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :])]
    return _shuffled(builder, halves[0], halves[1], list(range(2 * halves[0].type.count)))


def _interleaved(builder: Any, one: Any, other: Any, run: int) -> list[Any]:
    """Emit the low and then the high halves of each four entries, taking `run` entries from each vector in turn."""
    width = one.type.count
    pattern = [0, width, 1, width + 1] if run == 1 else [0, 1, width, width + 1]
    return [_shuffled(builder, one, other, [x + y for x in range(half, width, 4) for y in pattern]) for half in (0, 2)]
