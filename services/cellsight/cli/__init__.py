"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import signal

# As a container's first process, a command loses each signal for which it has no handler. This one
# does what SIGTERM does to any other process, and comes before the imports, which take a while.
if os.getpid() == 1:
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
