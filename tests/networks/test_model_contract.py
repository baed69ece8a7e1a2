"""What every model promises, whatever its task and learner. A new learner is tested here without being listed."""

import json
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest

import forestep
from forestep.runtime.pipeline import Pipeline, RawStream
from forestep.training.learners import learners

MODELS = [(task, name) for task in ("state", "start") for name in learners(task)]
TOLERANCE = 1e-5


@pytest.fixture(scope="module", params=MODELS, ids="-".join)
def case(request, fitted):
    """A model, a short stretch of raw data with movement in it, and the head's rows for it."""
    model, dataset = fitted(*request.param)
    if model.task == "state":
        trial, first_s, last_s = dataset.trials[0], 5.0, 6.0
    else:
        trial = next(trial for trial in dataset.trials if not trial.labels.null)
        first_s, last_s = trial.labels.onset_s - 1, trial.labels.onset_s + 0.4
    raw = {
        name: RawStream(
            *(np.array(part[(first_s <= stream.times_s) & (stream.times_s < last_s)], float) for part in stream)
        )
        for name, stream in dataset.raw(trial).items()
    }
    return model, raw, replayed(model, raw)


def replayed(model, raw):
    times, _, rows = zip(*Pipeline(model.streams, model.head).replay(raw), strict=True)
    return np.concatenate(times), np.concatenate(rows)


def changed(raw, first_share, last_share, change):
    """A copy with a stretch of every stream changed, and the time at which that stretch begins."""
    span_s = next(iter(raw.values())).times_s[[0, -1]]
    first_s, last_s = np.interp([first_share, last_share], [0, 1], span_s)
    copy = {}
    for name, (times_s, rows) in raw.items():
        copy[name] = RawStream(
            times_s, np.where(((first_s <= times_s) & (times_s <= last_s))[:, None], change(rows), rows)
        )
    return copy, first_s


def test_a_saved_model_decides_alike_and_holds_no_pickle(case, tmp_path):
    model, raw, (_, rows) = case
    model.save(path := tmp_path / "m.forestep")
    assert {name.rpartition(".")[2] for name in zipfile.ZipFile(path).namelist()} <= {"json", "npy", "onnx"}
    np.testing.assert_array_equal(replayed(forestep.load(path).model, raw)[1], rows)
    assert np.ptp(rows, axis=0).max() > 100 * TOLERANCE  # else the tests here would pass on a constant


@pytest.mark.parametrize("longest_s", [0.004, 0.2], ids=["samples", "ragged"])
def test_chunks_do_not_matter(case, longest_s):
    model, raw, (times_s, rows) = case
    pipeline, pieces, now_s = Pipeline(model.streams, model.head), [], times_s[0] - 0.01
    rng = np.random.default_rng(0)
    while now_s < times_s[-1] + 0.01:
        before_s, now_s = now_s, now_s + longest_s * rng.uniform(0.2, 1)
        for name, stream in raw.items():
            if (new := (before_s < stream.times_s) & (stream.times_s <= now_s)).any():
                pieces.append(pipeline.push(name, stream.times_s[new], stream.rows[new]))
    np.testing.assert_array_equal(np.concatenate([piece[0] for piece in pieces]), times_s)
    np.testing.assert_allclose(np.concatenate([piece[2] for piece in pieces]), rows, atol=TOLERANCE, rtol=TOLERANCE)


def test_the_future_changes_no_past_decision(case):
    model, raw, (times_s, rows) = case
    other, first_s = changed(raw, 0.5, 1, lambda values: -3 * values)
    after, past = replayed(model, other)[1], times_s < first_s
    np.testing.assert_allclose(after[past], rows[past], atol=TOLERANCE)
    assert np.abs(after[~past] - rows[~past]).max() > 10 * TOLERANCE


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_missing_input_is_flagged_and_does_not_stay(case, bad):
    model, raw, _ = case
    other, _ = changed(raw, 0.2, 0.6, lambda values: np.full_like(values, bad))
    recognizer, faulty = forestep.load(model), []
    edges_s = np.linspace(*next(iter(raw.values())).times_s[[0, -1]], 21) + 1e-6
    for index, (before_s, now_s) in enumerate(zip([-np.inf, *edges_s], edges_s, strict=False)):
        for name, stream in other.items():
            new = (before_s < stream.times_s) & (stream.times_s <= now_s)
            intent = recognizer.push(name, stream.rows[new], stream.times_s[new])
        faulty.append(any("missing" in fault for fault in intent.faults))
        if index == 10 and model.task == "state":
            assert {intent[output.key] for output in model.outputs if output.classes} == {"transition"}
    assert faulty[10]
    assert not faulty[-1]
    assert np.isfinite(intent.scores).all()
    if model.task == "state":
        probabilities = list(intent.probabilities(model.outputs[0].key).values())
        assert sum(probabilities) == pytest.approx(1)
        assert np.ptp(probabilities) > 0


@pytest.mark.parametrize("gap", [False, True], ids=["made-up", "recording-with-a-gap"])
def test_an_export_reproduces_its_vectors_in_plain_onnx_runtime(case, tmp_path, gap, monkeypatch):
    model, raw, _ = case
    monkeypatch.setattr("forestep.exporting.onnx.bundle.VECTORS_S", 1.2)
    recording = None
    if gap:
        import pandas as pd

        recording = {
            name: pd.DataFrame(np.column_stack(stream), columns=["time_s", *model.streams[name].channels])
            for name, stream in changed(raw, 0.3, 0.5, lambda values: values * np.nan)[0].items()
        }
    description = json.loads(forestep.export(model, tmp_path, recording=recording).read_text())
    graphs = list(graphs_in(description["head"]))
    assert "model.onnx" in [graph["file"] for graph in graphs]
    assert model.task == "start" or len(description["head"]) == 1
    for graph in graphs:
        onnx.checker.check_model(tmp_path / graph["file"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tmp_path / graph["file"], options)
        inputs, wanted = (
            np.loadtxt(tmp_path / graph[side]["test_vectors"], np.float32, delimiter=",", ndmin=2)
            for side in ("input", "output")
        )
        state = {port["input"]: np.zeros(port["shape"], np.float32) for port in graph["state"]}
        found = []
        for row in inputs:
            output, *new = session.run(
                ["output", *(port["output"] for port in graph["state"])], {"input": row[None], **state}
            )
            state = dict(zip(state, new, strict=True))
            found.append(output[0])
        assert len(found) > 30
        np.testing.assert_allclose(found, wanted, atol=description["tolerance"], rtol=description["tolerance"])


def graphs_in(value):
    if isinstance(value, list):
        for item in value:
            yield from graphs_in(item)
    elif value["block"] == "onnx":
        yield value
    else:
        yield from graphs_in(value.get("chains", []))
