"""The translator against numba, on kernels that use each corner of the subset."""

import ctypes
import math
import shutil
from importlib.resources import files

import numpy as np
import pytest
from export.c_rig import STRICT, run

from forestep import ForestepError
from forestep.control.assembly import ENTRIES
from forestep.exporting.c.translator import Translator
from forestep.kernels import bare_kernel, float_order, twice_plus_carry
from forestep.signals.block import Indices, Rows, Times, Vector
from forestep.structs import Struct, Structs, Time

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, cc")
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 7.0, -360.0, math.inf, -math.inf, math.nan]
_LIMIT = 2.0


class Pair(Struct):
    float: float  # a keyword in C
    count: int
    seen_s: Time = math.nan


@bare_kernel
def _sign_of_sum(row: Vector) -> int:
    total = 0  # an integer at first
    for value in row:
        total += value
    return int(total > 0) - int(total < 0)


@bare_kernel
def corners(rows: Rows, out: Rows) -> None:
    for i in range(len(rows) - 1, -1, -1):
        x, y, results = rows[i, 0], rows[i, -1], out[i]
        m, n = int(x) if abs(x) < 1e3 else 3, int(y) if 1 <= abs(y) < 1e3 else -2
        results[0], results[1], results[2] = min(x, y), max(x, y, -_LIMIT), x - (y - 1) * -x
        results[3], results[4], results[5] = m // n, m % n, m / n
        results[6], results[7] = x % n, x**2 + m**3
        results[8] = (m & 6 | 1 << 3) ^ ~n
        results[9] = (-_LIMIT < x <= y) + 2 * (m in (1, 7)) + 4 * (not x) + 8 * (x != y) + 16 * (m != 0 and not n)
        x, y = y, x
        results[10] = results[11] = x
        end = 3
        for k in range(end):
            end += k + 1  # the range stays as it was
        results[12], results[13] = end, _sign_of_sum(rows[i])
        if not (np.isnan(x) or np.isnan(y)):
            results[14] = float_order(x) >= float_order(y)
            results[15] = twice_plus_carry(5, float_order(x), float_order(y))


@bare_kernel
def instants(rows: Rows, out: Rows, start_s: Time) -> None:
    for i in range(len(rows)):
        first_s, second_s, never_s = start_s + rows[i, 0], start_s - rows[i, 1], -np.inf
        never_s = max(never_s, first_s)
        out[i, 0], out[i, 1], out[i, 2] = first_s - second_s, min(first_s, second_s) - start_s, never_s - start_s
        out[i, 3] = (first_s < second_s) + 2 * (first_s >= second_s) + 4 * (first_s == second_s)
        out[i, 4] = np.isnan(first_s) + 2 * np.isfinite(first_s) + 4 * (first_s != np.inf)
        for _ in range(10_000):
            first_s += 0.25 + 2.0**-20
        out[i, 5] = 1e3 * ((first_s - 2500.0) - (start_s + rows[i, 0]))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    translator, folder = Translator(checks_bounds=True), tmp_path_factory.mktemp("translated")
    names = [translator.function(kernel).name for kernel in (corners, instants)]
    (folder / "all.c").write_text(f"""
        #include <math.h>
        #include <stdbool.h>
        #include <stdint.h>
        #include <stdlib.h>
        #include <string.h>
        typedef struct {{ uint32_t steps; float rest_s; }} forestep_time;
        static int32_t within(int32_t i, int32_t length) {{ if (i < 0 || i >= length) abort(); return i; }}
        {files("forestep.exporting.c").joinpath("templates/forestep_basics.h").read_text()}
        {translator.kernels}
        void corners(float *rows, float *out, int count) {{ {names[0]}(rows, count, 2, out, count, 16); }}
        void instants(float *rows, float *out, int count) {{
            const Time wrapping = {{0xFFFFFFF0u, 0.0078125f}};
            {names[1]}(rows, count, 2, out, count, 16, wrapping);
        }}
    """)
    run("cc", "-std=c99", *STRICT, "-O1", "-shared", "-fPIC", folder / "all.c", "-lm", "-o", folder / "all.so")
    return ctypes.CDLL(str(folder / "all.so"))


@needs_compiler
@pytest.mark.parametrize(("kernel", "more"), [(corners, ()), (instants, (1000.0,))], ids=["corners", "instants"])
def test_c_computes_what_numba_does(library, kernel, more):
    rows = np.array([(x, y) for x in SPECIAL for y in SPECIAL])
    wanted, singles, found = np.zeros((len(rows), 16)), rows.astype(np.float32), np.zeros((len(rows), 16), np.float32)
    kernel(rows, wanted, *more)
    getattr(library, kernel.__name__)(singles.ctypes, found.ctypes, len(rows))
    np.testing.assert_allclose(found, wanted, rtol=1e-6)


@bare_kernel
def _count(pair: Pair) -> int:
    pair.count += 1
    return pair.count


@bare_kernel
def _copy(values: Vector, out: Vector) -> None:
    out[0] = values[1]


def slices(values: Vector) -> None:
    values[1:] = 0


def allocates(values: Vector) -> None:
    values[0] = np.zeros(3)[0]


def whole_array(values: Vector) -> float:
    return values * 2


def scales_an_instant(times: Times) -> float:
    return times[0] * 2


def keeps_an_instant_as_a_float(times: Times, pairs: Structs[Pair]) -> None:
    pairs[0].float = times[0]


def too_large(values: Vector) -> bool:
    return values[0] < 1e100


def enumerates(indices: Indices) -> None:
    for place, _ in enumerate(indices):
        indices[place] = 0


def unknown_field(pair: Pair) -> None:
    pair.total = 0


def order_matters(pair: Pair) -> int:
    return pair.count + _count(pair)


def overlaps(values: Vector) -> None:
    _copy(values, values)


def number_from_or(values: Vector) -> float:
    return values[0] or 1.0


REFUSED = [
    slices, allocates, whole_array, scales_an_instant, keeps_an_instant_as_a_float, too_large, enumerates,
    unknown_field, order_matters, overlaps, number_from_or,
]  # fmt: skip


@pytest.mark.parametrize("function", REFUSED, ids=lambda function: function.__name__)
def test_anything_else_is_refused_by_name_and_line(function):
    where = f"test_translator.py, line {function.__code__.co_firstlineno + 1}: the kernel {function.__name__} cannot"
    with pytest.raises(ForestepError, match=where):
        Translator().function(bare_kernel(function))


def test_every_entry_of_the_controller_translates_and_keeps_its_name():
    translator = Translator()
    for entry in ENTRIES:
        assert translator.function(entry).name.endswith(entry.__name__)
