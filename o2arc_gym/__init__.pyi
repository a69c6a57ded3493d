from .actions import Action as Action
from .actions import Mode as Mode
from .arc.catalog import load_task as load_task
from .arc.catalog import load_tasks as load_tasks
from .arc.task import ArcTask as ArcTask
from .editor import Editor as Editor
from .editor import Hand as Hand
from .evaluation.evaluator import evaluate as evaluate
from .evaluation.report import Report as Report
from .evaluation.results import Result as Result
from .evaluation.scoring import score as score
from .io.downloads import fetch as fetch
from .objects.push_pull import pnp as pnp
from .planning import plan as plan
from .puzzles import Puzzle as Puzzle
from .registry import Recipe as Recipe
from .registry import get_task as get_task
from .registry import list_task_names as list_task_names
from .registry import register_task as register_task
from .sources.splits import is_in_split as is_in_split
from .sources.splits import split_of as split_of
from .tasks.pair_task import PairTask as PairTask
from .tasks.task import Task as Task

__version__: str
IMPORT_TIME: float
