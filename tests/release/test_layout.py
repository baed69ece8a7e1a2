"""`lint-imports` checks the layers. This checks that no module, in any layer, comes round to importing itself."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import forestep

SOURCE = Path(forestep.__file__).parent


def test_no_imports_go_in_a_circle():
    files = {".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}
    files = {name.removesuffix(".__init__"): path for name, path in files.items()}
    imported = {name: set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for alias in node.names if isinstance(node, ast.ImportFrom) and node.module in files else ():
                imported[name].add(whole if (whole := f"{node.module}.{alias.name}") in files else node.module)
    assert set(TopologicalSorter(imported).static_order()) == set(files)
