"""d3rlpy's discrete CQL on our data, scored by evaluate.

d3rlpy pins Gymnasium 1.0.0, so give it an environment of its own: pip install d3rlpy .
"""

import sys
from functools import partial

import o2arc_gym
import traces
from o2arc_gym.wrappers import FlatObservation, OneHotObservation

try:
    import d3rlpy
except ImportError:
    sys.exit("This example needs d3rlpy: pip install d3rlpy")

wrappers = [
    partial(OneHotObservation, keys=["grid", "under", "selection", "mode"]),
    FlatObservation,
]
data = traces.load("Stretch", "expert", experts=[0])
dataset = d3rlpy.dataset.MDPDataset(**traces.to_d3rlpy(data, wrappers))

d3rlpy.seed(0)
cql = d3rlpy.algos.DiscreteCQLConfig(learning_rate=1e-3, target_update_interval=100).create()
cql.fit(dataset, 2000, 2000, logger_adapter=d3rlpy.logging.NoopAdapterFactory())

result = o2arc_gym.evaluate(cql.predict, "O2ARC-Stretch-v0", wrappers=wrappers, max_steps=50)
print(result, f"\nnormalised score {data.normalized_score(result.success_rate):.1f}")
