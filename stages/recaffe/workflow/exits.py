"""How a stage's process ends when it cannot finish."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from recaffe import process
from recaffe.errors import RecaffeError, explaining_memory


@contextmanager
def reported() -> Iterator[None]:
    """Ends with one line for what a user can put right. SIGTERM acts as Ctrl-C does, so that partial outputs go."""
    try:
        with explaining_memory(), process.handling({signal.SIGTERM: lambda: signal.default_int_handler(0, None)}):
            yield
    except RecaffeError as error:
        sys.exit(f"recaffe: error: {error}")
    except OSError as error:
        sys.exit(f"recaffe: error: {error}. Check the path, its permissions and free space.")
    except KeyboardInterrupt:
        print("Interrupted. The same command goes on from here.", file=sys.stderr)
        sys.exit(130)
