"""docs-arena runs the code that documentation shows, against private servers, with proof."""

import time

__version__ = "0.2.0"
# Source that changes after this moment may not be the code that this process runs.
LOADED_AT = time.time_ns()
