"""For contributors: `python -m forestep.exporting.c [--show] MODULE...` checks that modules' kernels can become C."""

import argparse
import importlib
import sys
from typing import Any

from numba.extending import is_jitted

from forestep.errors import ForestepError
from forestep.exporting.c.translator import Translator


def bare_kernels(module: str) -> list[Any]:
    """A kernel that allocates serves Python alone."""
    kernels = filter(is_jitted, vars(importlib.import_module(module)).values())
    return [kernel for kernel in kernels if kernel.__module__ == module and not kernel.targetoptions.get("_nrt", True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="+", metavar="MODULE", help="such as forestep.signals.features.bridge")
    parser.add_argument("--show", action="store_true", help="print the C")
    options = parser.parse_args()
    translator, refusals = Translator(), dict[str, None]()
    kernels = [kernel for module in options.modules for kernel in bare_kernels(module)]
    for kernel in kernels:
        try:
            translator.function(kernel)
        except ForestepError as refusal:
            refusals[str(refusal)] = None
    if options.show:
        print(translator.structs, translator.kernels, sep="\n\n")
    print("\n".join(refusals) or f"All {len(kernels)} kernels can become C.", file=sys.stderr)
    return bool(refusals)


if __name__ == "__main__":
    sys.exit(main())
