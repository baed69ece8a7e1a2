import json
import os
import subprocess
import sys

import pytest

import forestep
from forestep.cli import main

PROGRAM = """
import numpy as np
from forestep.kernels import kernel

@kernel
def double(values):
    return 2 * values

print(double(np.ones(1))[0], sum(double.stats.cache_hits.values()))
"""


def run(path, **environment):
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, env=os.environ | environment)
    return done.stdout.strip() or done.stderr


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_costs_one_compile(tmp_path, suffix):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run(program, **cache) == "2.0 0"
    (path,) = tmp_path.rglob(f"*.{suffix}")
    content = path.read_bytes()
    path.write_bytes(content[:40] if suffix == "nbi" else content[:500] + b"\xff" * 2000 + content[2500:])
    assert [run(program, **cache), run(program, **cache)] == ["2.0 0", "2.0 1"]


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    (blocked := tmp_path / "__pycache__").write_text("a file, so that even root can make no folder here")
    assert run(program, **dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], str(blocked))) == "2.0 0"


def test_bench_counts_overruns_against_the_period(ladder_model, tmp_path, capsys):
    assert forestep.bench(ladder_model, period_ms=1e-6, updates=50).overruns == 50
    ladder_model.save(tmp_path / "model")
    with pytest.raises(SystemExit):
        main(["bench", str(tmp_path / "model"), "--period-ms", "60000", "--updates", "50", "--json"])
    timing = json.loads(capsys.readouterr().out)
    assert timing["overruns"] == 0 and 0 < timing["latency_us"]["p50"] <= timing["latency_us"]["max"]
