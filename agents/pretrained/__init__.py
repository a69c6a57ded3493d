"""A few-shot network that is meta-learned on generated tasks, and uses test-time training.

1. **In-context prediction** (``network``, ``layers``). A task is a set of (input, output) pairs.
   Each pair's output shape and colours are predicted from its input and from the other pairs,
   through cross-attention and a pooled task embedding. No pair reads its own output colours, so one
   forward pass makes a leave-one-out prediction for every pair.
2. **Copy mechanism** (``cell_features``, ``batches``). A cell's colour is a vote among
   hand-engineered *candidate colours*, such as the input's colour at a reflected or shifted
   position, the ten constant colours, and a pointer attention over the input.
3. **Pretraining** (``pretraining``, ``curriculum``) minimizes the leave-one-out loss on generated
   tasks: RE-ARC, this project's generators, and random decision lists (``random_tasks``).
4. **Test-time training** (``test_time_training``) fine-tunes a copy of the network with the same
   loss on one task's demonstrations, under random rotations, reflections and colour permutations
   (``augmentation``). The prediction is a majority vote over the eight rotations and reflections.
"""

from agents.pretrained.pretraining import load as load
from agents.pretrained.pretraining import pretrain as pretrain
from agents.pretrained.pretraining import save as save
from agents.pretrained.test_time_training import Learner as Learner
