"""Program search over decision lists, ranked by minimum description length (MDL).

A *rule* maps each input grid to an output grid in two steps:

1. It builds a *canvas* with the output's shape from a *patch* of the input: the whole input, a crop
   or a summary, which is tiled, scaled, rotated or reflected (``patches``, ``canvases``).
2. It recolours each cell with a *decision list*: an ordered list of clauses "where PREDICATE and
   PREDICATE, take the colour of SOURCE", in which the first matching clause applies
   (``decision_lists``). The result may become the canvas of another decision list.

A *source* assigns a colour to each cell (``sources``, ``sliding``, ``completion``), and a
*predicate* assigns a boolean (``predicates``, ``relations``, ``input_features``). Both are
hand-engineered *features* of a ``Scene``, which is a grid with its segmentations. ``tables``
evaluates every feature once on every cell of every input, so learning a decision list needs only
bitset operations.

Each feature, patch and shape rule has a hand-set cost in bits. The description length of a rule is
the sum of its costs, plus a penalty for each demonstration cell that it predicts incorrectly.
``rule_search`` tries canvases in order of an entropy estimate, and returns the rules in order of
description length.

The budget is a count of operations, not a timeout, so results do not depend on the machine's load.
Ties between features of equal cost are broken by the order in which they are generated, and their
names appear in ``Solution.method``: changing either changes results.
"""

from agents.search.rule_search import Rule as Rule
from agents.search.rule_search import Search as Search
