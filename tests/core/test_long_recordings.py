import subprocess
import sys

import numpy as np
import pytest

import forestep
from forestep.runtime import replay

GROWTH = """
import re, sys, numpy as np, forestep
peak_kb = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
model = forestep.load(sys.argv[1])
rows = np.resize(np.load(sys.argv[2]), (1_000_000, len(model.channels)))
forestep.predict(model, rows[:20_000])
before_kb = peak_kb()
size = forestep.predict(model, rows).memory_usage().sum()
print(1024 * (peak_kb() - before_kb) / size)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
def test_predict_holds_its_result_only_once(ladder, tmp_path):
    forestep.train(ladder, model="threshold", out=tmp_path / "model")
    (stream,) = ladder.raw(ladder.trials[0]).values()
    np.save(tmp_path / "rows.npy", stream.rows)
    command = [sys.executable, "-c", GROWTH, tmp_path / "model", tmp_path / "rows.npy"]
    assert float(subprocess.run(command, capture_output=True, text=True, check=True).stdout) < 1.8


def test_the_rows_of_a_lasting_fault_share_their_text(ladder, ladder_model):
    (stream,) = ladder.raw(ladder.trials[0]).values()
    rows = stream.rows.copy()
    rows[100:, :12] = np.nan
    health = replay.decide(ladder_model, dict.fromkeys(ladder.streams, stream._replace(rows=rows)))["health"]
    assert "missing" in health[-1] and len(set(map(id, health))) == len(set(health))


def test_more_decisions_than_were_expected_are_all_kept(ladder, ladder_model, monkeypatch):
    raw = ladder.raw(ladder.trials[0])
    whole = replay.decide(ladder_model, raw)
    monkeypatch.setattr(replay, "decided_pieces", lambda model, raw: [dict(whole) for _ in range(20)])
    np.testing.assert_equal(replay.decide(ladder_model, raw), {key: np.tile(whole[key], 20) for key in whole})
