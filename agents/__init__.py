"""Decision Transformer and behaviour-cloning agents. PyTorch is imported on first use."""

from typing import TYPE_CHECKING

from o2arc_gym.lazy import lazy_names

if TYPE_CHECKING:
    from agents.config import Config
    from agents.imagined import evaluate_imagined
    from agents.loading import load
    from agents.policy import Policy
    from agents.solver import solve
    from agents.suites import benchmark
    from agents.training import train

__all__ = ["Config", "Policy", "benchmark", "evaluate_imagined", "load", "solve", "train"]
__getattr__ = lazy_names(
    __name__,
    {
        "Config": "config",
        "Policy": "policy",
        "benchmark": "suites",
        "evaluate_imagined": "imagined",
        "load": "loading",
        "solve": "solver",
        "train": "training",
    },
)
