"""A hint to the CPU, for compiled loops that know which memory they will soon need."""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# numba's annotations take an intrinsic's arguments for those of the function that makes it.
intrinsic: Any = extending.intrinsic


@intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    """Start to fetch `array[row]`. A row outside the array does no harm."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        fields, number = context.make_array(array)(context, builder, values[0]), ir.IntType(32)
        offset = builder.mul(
            context.cast(builder, values[1], row, types.intp), builder.extract_value(fields.strides, 0)
        )
        address = builder.gep(builder.bitcast(fields.data, cgutils.voidptr_t), [offset])
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        # For reading, as data, into the second level of the cache, which can await more rows than the first.
        hints = number(0), number(2), number(1)
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [address, *hints])

    return types.void(array, row), emit
