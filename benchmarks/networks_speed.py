"""A whole step of `stream-net` and of the paper's network, beside that network alone, all on one thread.

    python benchmarks/networks_speed.py [--quick]

The models have their default sizes. Their weights do not change the time, so they are fitted for a moment on
simulated climbers at 100 Hz. The contenders take turns in blocks, so that a busy spell slows them alike.
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

import forestep
from forestep.signals.heads.onnx import INPUT, OUTPUT
from forestep.simulation.ladder import write_study
from forestep.training.papers.designs import DESIGNS
from forestep.training.papers.window_net import WindowNet

PAPER = "cnn-bilstm-attention"
WARM_UP = 5


def medians_us(contenders, rows, turns, calls):
    seconds = {name: [] for name in contenders}
    for turn in range(turns):
        for name, call in contenders.items():
            for index in range(-WARM_UP, calls):
                row = rows[(turn * (calls + WARM_UP) + index) % len(rows)]
                began_s = perf_counter()
                call(row)
                seconds[name] += [perf_counter() - began_s] * (index >= 0)
    return {name: 1e6 * np.median(own) for name, own in seconds.items()}


def main(quick):
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        dataset = forestep.load_dataset(write_study(Path(folder), people=3, climbs=1, duration_s=15))
    stream = forestep.load(forestep.train(dataset, model="stream-net", settings={"steps": 5}))
    paper = forestep.load(forestep.train(dataset, model=PAPER, settings={"epochs": 1, "windows_per_epoch": 64}))
    key, session = paper.model.outputs[-1].key, paper.model.head[2].session
    eager = WindowNet(DESIGNS[PAPER], [7] * 4, 10, paper.model.outputs[-1].span.stop).eval()
    window = torch.randn(1, 280)
    feed = {INPUT: window.numpy()}
    contenders = {
        "stream-net, whole step": lambda row: stream.step(row)[key],
        "paper's network, whole step": lambda row: paper.step(row)[key],
        "paper's network alone, ONNX Runtime": lambda row: session.run([OUTPUT], feed),
        "paper's network alone, eager PyTorch": lambda row: eager(window),
    }
    (raw,) = dataset.raw(dataset.trials[0]).values()
    with torch.inference_mode():
        medians = medians_us(contenders, np.array(raw.rows, float), *((2, 30) if quick else (20, 100)))
    for name, median_us in medians.items():
        print(f"{name:<38}{median_us:8.1f} us")
    stream_us, paper_us, runtime_us, eager_us = medians.values()
    print(f"stream-net's step is {runtime_us / stream_us:.1f} times faster than the network on ONNX Runtime (floor 15)")
    print(f"the paper's step is {eager_us / paper_us:.1f} times faster than the network in eager PyTorch (floor 4)")


if __name__ == "__main__":
    main("--quick" in sys.argv)
