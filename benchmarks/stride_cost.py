"""What the two strides of `hip-exo` add to training and to a Controller's step.

FORESTEP_DATA=... python benchmarks/stride_cost.py [--quick]
"""

import time
import tomllib

import numpy as np
from _timing import EXAMPLES, quick_option, real_data

import forestep

quick = quick_option(__doc__)
study = tomllib.loads((EXAMPLES / "hip-exo.toml").read_text(encoding="utf-8"))
targets = study["task"]["targets"]
cases = {"without strides": {name: one for name, one in targets.items() if "kind" not in one}, "with strides": targets}
for case, chosen in cases.items():
    study["task"]["targets"] = chosen
    dataset = forestep.load_dataset(study, real_data() / "hip-exo")
    dataset = dataset.with_trials(dataset.trials[:: 12 if quick else 2])
    forestep.train(dataset.with_trials(dataset.trials[:1]), settings={"rounds": 1, "most_rows": 500})  # compiles
    began_s = time.process_time()
    model = forestep.train(dataset, settings={"rounds": 2, "most_rows": 3000} if quick else None)
    training_s, steps_s = time.process_time() - began_s, []
    controller = forestep.Controller(forestep.load(model), peak_nm=10, slew_nm_per_s=200, modes=["walk"])
    ((times_s, rows),) = dataset.raw(dataset.trials[0]).values()
    for time_s, row in zip(times_s.tolist(), np.array(rows, float), strict=True):
        began_s = time.perf_counter()
        controller.step(row, time_s)
        steps_s.append(time.perf_counter() - began_s)
    print(f"{case}: training {training_s:.1f} s of CPU, a step {1e6 * np.median(steps_s):.1f} us")
