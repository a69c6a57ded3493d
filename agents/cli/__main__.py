"""``python -m agents.cli`` is the ``o2arc`` command."""

import sys

from agents.cli import main

sys.exit(main())
