from . import solver as solver
from .config import Config as Config
from .imagined import evaluate_imagined as evaluate_imagined
from .loading import load as load
from .policy import Policy as Policy
from .solver import solve as solve
from .suites import benchmark as benchmark
from .training import train as train
