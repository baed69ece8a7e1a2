"""The inner loop of every text reader: split rows into cells and convert the plain numbers.

Lab exports have ragged rows, padding and decimal commas, which the CSV libraries take slowly or not at all.
Whatever is not a plain number is handed back by position, for Python to judge.

A loop over digits spends its time on mispredicted branches, so three small intrinsics look at many bytes at once.
They are LLVM vectors, which compile for any processor. All is in one file, as numba's cache would miss a change
in another.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers as bit_counts
from numba.extending import intrinsic
from numpy.typing import NDArray

from forestep.kernels import bare_kernel
from forestep.recording import Floats

Bytes = NDArray[np.uint8]
_Function = TypeVar("_Function", bound=Callable[..., Any])

MARGIN = 32  # bytes before and after the text, which the vectors reach into
_TAB, _LINE_END, _RETURN, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO = b'\t\n\r "+-0'
_LOWER_CASE = 32  # the bit
_E, _N, _A, _CAPITAL_A, _CAPITAL_Z = b"enaAZ"
_HASH, _SLASH, _PERCENT, _BACKTICK, _BANG = b"#/%`!"
_NO_BYTE = 256
_NO_POINT = 64  # more digits after the point than a vector holds
_EXACT_DIGITS = 15  # a float holds any such integer
_LARGEST_POWER = 60
# Each power of ten as the sum of two floats.
_POWERS = np.array(
    [
        (float(power), float(power - Fraction(float(power))))
        for power in (Fraction(10) ** exponent for exponent in range(-_LARGEST_POWER, _LARGEST_POWER + 1))
    ]
)
_DIVISORS = np.array([sign * float(10**exponent) for exponent in range(23) for sign in (1, -1)])  # all exact
_trailing_zeros: Any = bit_counts.trailing_zeros
_at = np.uint64  # an unsigned index spares numba's test for a negative one


def _inlined(function: _Function) -> _Function:
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "forceinline": True}
    return cast(_Function, numba.njit(**options)(function))


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., int]:
    """Called from a kernel, without the first argument."""
    return cast(Any, intrinsic(typer))


def _vector(numbers: list[int], bits: int = 8) -> ir.Constant:
    return ir.VectorType(ir.IntType(bits), len(numbers))(numbers)


def _repeated(builder: ir.IRBuilder, byte: ir.Value, lanes: int) -> ir.Value:
    first = builder.insert_element(_vector([0] * lanes), byte, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _vector([0] * lanes, 32))


def _load(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any, offset: int, lanes: int) -> ir.Value:
    """The bytes from `data[at + offset]` on, where `data` and `at` are an intrinsic's first arguments."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    start = builder.gep(data, [builder.add(arguments[1], ir.IntType(64)(offset))])
    return builder.load(builder.bitcast(start, ir.VectorType(ir.IntType(8), lanes).as_pointer()), align=1)


@_intrinsic
def _bits_equal(typing: Any, data: Any, at: Any, byte: Any) -> Any:
    """A bit for each of the 32 bytes from `at` on, set where it is `byte`."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        found = _load(context, builder, signature, arguments, 0, 32)
        return builder.bitcast(builder.icmp_unsigned("==", found, _repeated(builder, arguments[2], 32)), ir.IntType(32))

    return types.uint32(data, types.int64, types.uint8), build


@_intrinsic
def _bits_not_digit(typing: Any, data: Any, at: Any) -> Any:
    """A bit for each of the 32 bytes from `at` on, set where it is no digit."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        digits = builder.sub(_load(context, builder, signature, arguments, 0, 32), _vector([_ZERO] * 32))
        return builder.bitcast(builder.icmp_unsigned(">", digits, _vector([9] * 32)), ir.IntType(32))

    return types.uint32(data, types.int64), build


@_intrinsic
def _digits_before(typing: Any, data: Any, end: Any, count: Any, decimals: Any) -> Any:
    """The last `count` digits before `end`, at most 16, as an integer. A point before the last `decimals` is passed."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        def last(lanes: ir.Value) -> ir.Value:
            return builder.icmp_signed(">", _repeated(builder, lanes, 16), _vector(list(range(15, -1, -1))))

        behind, ahead = (_load(context, builder, signature, arguments, offset, 16) for offset in (-16, -17))
        digits = builder.and_(builder.select(last(arguments[3]), behind, ahead), _vector([15] * 16))
        digits = builder.select(last(arguments[2]), digits, _vector([0] * 16))
        for bits, weight in ((8, 10), (16, 100), (32, 10_000)):  # one product joins each pair of neighbours
            factors, shifts = (_vector([value] * (64 // bits), 2 * bits) for value in ((weight << bits) + 1, bits))
            digits = builder.lshr(builder.mul(builder.bitcast(digits, factors.type), factors), shifts)
        high, low = (builder.extract_element(digits, ir.IntType(32)(lane)) for lane in (0, 1))
        return builder.add(builder.mul(high, ir.IntType(64)(10**8)), low)

    return types.int64(data, types.int64, types.uint8, types.uint8), build


@_inlined
def _is_digit(byte: int) -> bool:
    return (byte >= _ZERO) & (byte <= _ZERO + 9)


@_inlined
def _halves(value: float) -> tuple[float, float]:
    scaled = 134217729.0 * value
    high = scaled - (scaled - value)
    return high, value - high


@_inlined
def _times_power_of_ten(digits: int, exponent: int) -> float:
    """Worked in twice the precision (Dekker's product), so that 17 written digits give back the same float."""
    power, power_rest = _POWERS[_at(exponent + _LARGEST_POWER), 0], _POWERS[_at(exponent + _LARGEST_POWER), 1]
    value = float(digits)
    value_rest = float(digits - int(value))
    product = value * power
    (a, b), (c, d) = _halves(value), _halves(power)
    lost = ((a * c - product) + a * d + b * c) + b * d
    return product + (lost + (value * power_rest + value_rest * power))


@_inlined
def _many_digits(data: Bytes, at: int, decimal: int) -> tuple[int, int, int]:
    """The digits that fit an integer, their power of ten, and where the rest end."""
    digits = exponent = after_point = 0
    while _is_digit(data[_at(at)]) or (data[_at(at)] == decimal and not after_point):
        if data[_at(at)] == decimal:
            after_point = 1
        elif digits < 9 * 10**17:
            digits, exponent = 10 * digits + (data[_at(at)] - _ZERO), exponent - after_point
        else:
            exponent += 1 - after_point
        at += 1
    return digits, exponent, at


@_inlined
def _layout(data: Bytes, start: int, signs: int, decimal: int) -> tuple[int, int, int]:
    """Counted from `start`: where the whole digits end, whether a point follows, and where all the digits end."""
    others = (np.int64(_bits_not_digit(data, start)) | 2**32) - signs
    point = _trailing_zeros(others)
    has_point = int(data[_at(start + point)] == decimal)
    return point, has_point, _trailing_zeros(others & (others - has_point))


@_inlined
def _number(data: Bytes, start: int, length: int, decimal: int) -> tuple[float, bool]:
    """A cell's value, and whether it is a plain number or a blank. Most have up to 15 digits and no exponent."""
    negative = int(data[_at(start)] == _MINUS)
    point, has_point, digits_end = _layout(data, start, negative, decimal)
    count, decimals = length - negative - has_point, length - point - has_point
    if digits_end != length or _at(count - 1) >= _EXACT_DIGITS:
        return _rarer_number(data, start, start + length, decimal)
    digits = _digits_before(data, start + length, count, decimals if has_point else _NO_POINT)
    return digits / _DIVISORS[_at(2 * decimals + negative)], True


@_inlined
def _rarer_number(data: Bytes, start: int, end: int, decimal: int) -> tuple[float, bool]:
    negative = data[_at(start)] == _MINUS
    first = start + (negative | (data[_at(start)] == _PLUS))
    point, has_point, length = _layout(data, first, 0, decimal)
    count, exponent, at = length - has_point, point + has_point - length, first + length
    if not count:
        return np.nan, end == start or (end == first + 3 and _is_nan(data, first))
    decimals = -exponent if has_point else _NO_POINT
    digits = _digits_before(data, at, count, decimals)
    if count > _EXACT_DIGITS:
        passed_point = decimals < 16
        high = _digits_before(data, at - 16 - passed_point, count - 16, _NO_POINT if passed_point else decimals - 16)
        if high < 900 and length < 32:
            digits += high * 10**16
        else:
            digits, exponent, at = _many_digits(data, first, decimal)
    if at != end and data[_at(at)] | _LOWER_CASE == _E:
        inverse = data[_at(at + 1)] == _MINUS
        first = at = at + 1 + (inverse | (data[_at(at + 1)] == _PLUS))
        power = 0
        while _is_digit(data[_at(at)]) and power < 1000:
            power, at = 10 * power + (data[_at(at)] - _ZERO), at + 1
        if at == first:
            return np.nan, False
        exponent += -power if inverse else power
    if at != end or abs(exponent) > _LARGEST_POWER:
        return np.nan, False
    if count <= _EXACT_DIGITS and -22 <= exponent <= 0:
        return digits / _DIVISORS[_at(negative - 2 * exponent)], True
    return _DIVISORS[_at(negative)] * _times_power_of_ten(digits, exponent), True


@_inlined
def _is_nan(data: Bytes, at: int) -> bool:
    n, a, last = data[_at(at)] | _LOWER_CASE, data[_at(at + 1)] | _LOWER_CASE, data[_at(at + 2)] | _LOWER_CASE
    return n == _N and a == _A and last == _N


@_inlined
def _past_padding(data: Bytes, at: int, separator: int) -> int:
    padding = _SPACE if separator == _TAB else _TAB
    while (data[_at(at)] == _SPACE) | (data[_at(at)] == padding) | (data[_at(at)] == _RETURN):
        at += 1
    return at


@_inlined
def _opens_comment(data: Bytes, at: int) -> bool:
    at += data[_at(at)] == _QUOTE
    byte = data[_at(at)]
    if byte == _HASH:  # but not #N/A, #DIV/0! and their kind
        end = at + 1
        while _CAPITAL_A <= data[_at(end)] <= _CAPITAL_Z:
            end += 1
        return end == at + 1 or (data[_at(end)] != _SLASH and data[_at(end)] != _BANG)
    return (byte == _PERCENT) | (byte == _BACKTICK) or (byte == _SLASH and data[_at(at + 1)] == _SLASH)


@_inlined
def _bare_numbers(
    data: Bytes, at: int, separator: int, decimal: int, holds_words: NDArray[np.bool_], row: Floats, column: int
) -> tuple[int, int, int, bool]:
    """Fill `row` from `column` on, while its cells are blank or hold a number and no more.

    Returns where it stopped, the next column, the one after the last that it filled (or 0), and whether the line ended.
    """
    filled = 0
    while column < len(row) and not holds_words[_at(column)]:
        while data[_at(at)] == _SPACE:
            at += 1
        value, end = np.nan, at
        if data[_at(at)] != separator:
            stops = _bits_equal(data, at, separator) | _bits_equal(data, at, _LINE_END) | _bits_equal(data, at, _RETURN)
            length = _trailing_zeros(np.int64(stops) | 2**32)
            end = at + length
            value, plain = _number(data, at, length, decimal)
            if not (plain and length):
                break
            filled = column + 1
        row[_at(column)] = value
        if data[_at(end)] != separator:
            end += data[_at(end)] == _RETURN
            if data[_at(end)] != _LINE_END:
                break
            return end, column + 1, filled, True
        at, column = end + 1, column + 1
    return at, column, filled, False


@_inlined
def _cell(data: Bytes, at: int, separator: int, quoted: bool) -> tuple[int, int, int]:
    """Where a cell's text ends, where the cell does (-1 if its quote never closes), and the line ends inside it."""
    end, lines = at, 0
    if quoted:
        while data[_at(at)] != _QUOTE or data[_at(at + 1)] == _QUOTE:
            if at >= len(data) - MARGIN:
                return end, -1, lines
            lines += data[_at(at)] == _LINE_END
            at += 1 + (data[_at(at)] == _QUOTE)
        end, at = at, at + 1
    byte = data[_at(at)]
    while byte != separator and byte != _LINE_END and not (separator == _SPACE and byte == _TAB):
        at += 1
        if byte != _SPACE and byte != _TAB and byte != _RETURN:
            end = at
        byte = data[_at(at)]
    return end, at, lines


@_inlined
def _same_bytes(data: Bytes, one: int, other: int, length: int) -> bool:
    place = 0
    while place < length and data[_at(one + place)] == data[_at(other + place)]:
        place += 1
    return place == length


@bare_kernel
def survey(data: Bytes) -> tuple[int, bool]:
    """How many lines `scan` will find, and whether they are all ASCII."""
    lines, bits = 0, np.uint8(0)
    for at in range(MARGIN, len(data) - MARGIN, 32):
        ends = np.int64(_bits_equal(data, at, _LINE_END))
        while ends:
            lines, ends = lines + 1, ends & (ends - 1)
    for at in range(len(data)):
        bits = np.uint8(bits | data[_at(at)])
    return lines, bool(bits < 128)


@bare_kernel
def scan(
    data: Bytes,
    separator: int,
    decimal: int,
    holds_words: NDArray[np.bool_],
    values: Floats,
    first_row: int,
    shapes: NDArray[np.int32],
    odd: NDArray[np.int32],
    above: NDArray[np.int64],
) -> tuple[int, int, int]:
    """Parse `data`: whole lines between two margins of zeros. A separator of space means any run of spaces and tabs.

    Fills `values` (columns, rows) from `first_row` on, but for columns of words; `shapes` (3, rows) with each row's
    line, cells and cells up to the last filled one; and `odd` with the column, row, start and end of each cell that is
    no plain number, or that differs from the cell above in a column of words. `above` (columns, 2) is for the start and
    length of that cell. Returns the rows, the odd cells, and the line of an unclosed quote or -1.
    """
    width = len(holds_words)
    bare_decimal = _NO_BYTE if decimal == separator else decimal
    for column in range(width):
        above[column, 1] = -1
    at, line, row, odd_cells = MARGIN, 0, 0, 0
    while at < len(data) - MARGIN:
        at = _past_padding(data, at, separator)
        if data[_at(at)] == _LINE_END or (not holds_words[0] and _opens_comment(data, at)):
            while data[_at(at)] != _LINE_END:
                at += 1
            at, line = at + 1, line + 1
            continue
        shapes[0, _at(row)] = line
        numbers = values[:, _at(first_row + row)]
        column = filled = 0
        while True:
            at, column, reached, ended = _bare_numbers(data, at, separator, bare_decimal, holds_words, numbers, column)
            filled = max(filled, reached)
            if ended:
                break
            at = _past_padding(data, at, separator)
            if separator == _SPACE and data[_at(at)] == _LINE_END:
                break
            quoted = data[_at(at)] == _QUOTE
            start = at + quoted
            end, at, lines = _cell(data, start, separator, quoted)
            if at < 0:
                return row, odd_cells, shapes[0, _at(row)]
            line += lines
            if end > start:
                filled = column + 1
            if column < width:
                if holds_words[_at(column)]:
                    length = end - start
                    plain = above[_at(column), 1] == length and _same_bytes(data, start, above[_at(column), 0], length)
                    above[_at(column), 0], above[_at(column), 1] = start, length
                else:
                    numbers[_at(column)], plain = _number(data, start, end - start, decimal if quoted else bare_decimal)
                if not plain:
                    odd[odd_cells, 0], odd[odd_cells, 1], odd[odd_cells, 2], odd[odd_cells, 3] = column, row, start, end
                    odd_cells += 1
            column += 1
            if data[_at(at)] == _LINE_END:
                break
            at += 1
        for absent in range(column, width):
            numbers[_at(absent)] = np.nan
            above[_at(absent), 1] = -1
        shapes[1, _at(row)], shapes[2, _at(row)] = column, filled
        at, line, row = at + 1, line + 1, row + 1
    return row, odd_cells, -1
