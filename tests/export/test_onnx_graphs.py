"""Blocks that the tiny models of the other tests do not have, in plain ONNX Runtime."""

import numpy as np
import onnxruntime

from forestep.exporting.onnx.graphs import StepGraph
from forestep.signals.chain import run_chain
from forestep.signals.heads.fading import Fading


def test_a_fading_mean_starts_anew_after_a_gap_as_it_does_in_python():
    rows = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    rows[20:23] = np.nan
    chain = (Fading(np.array([0, 2]), np.array([4.0, 12.5])),)
    graph = StepGraph(chain, 3)
    session = onnxruntime.InferenceSession(graph.serialised())
    state = {port["input"]: np.zeros(port["shape"], np.float32) for port in graph.states}
    found = []
    for row in rows:
        output, *new = session.run(
            ["output", *(port["output"] for port in graph.states)], {"input": row[None], **state}
        )
        state = dict(zip(state, new, strict=True))
        found.append(output[0])
    np.testing.assert_allclose(found, run_chain(chain, rows.astype(float)), atol=1e-5)
    assert np.isnan(found).sum() == 9
