"""The paper's pipeline: ten people's logs, the expert filter, augmentation, and a trained agent."""

from pathlib import Path

import agents
import o2arc_gym
import traces

log_directory = o2arc_gym.fetch("mini-arc") / "data/MiniARC_traces"  # downloads 0.6 MB, once

result = traces.expert_filter(traces.read(log_directory))
for log, reasons in result.rejected:
    print(Path(log.origin).name, "; ".join(reasons))
data = traces.augment(result.kept, episodes=10_000)
print(f"{len(result.kept)} logs kept, and augmented into", data)
print(o2arc_gym.evaluate(agents.train(data, steps=150), "O2ARC-DiagonalFlip-v0"))
