"""``train``, which trains a registered algorithm, and ``fit``, the training loop behind it."""

from agents.training.agent_training import train as train
from agents.training.loop import fit as fit
