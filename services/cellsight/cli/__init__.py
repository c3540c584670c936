"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import signal

# As a container's first process, a command loses each signal for which it has no handler. This one
# does what SIGTERM does to any other process, and comes before the imports, which take a while.
if os.getpid() == 1:
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))

# OpenBLAS's idle threads spin for 2 to the power of this many cycles. Its own 28 costs a tenth of a
# run's CPU time, which the other threads and services need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
