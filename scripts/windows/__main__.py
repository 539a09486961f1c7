"""`make test-windows`: `python -m scripts.windows [STEP...] [-- PYTEST_ARGUMENT...]`.

It needs root on Debian or a system with debootstrap, and keeps what it sets up for the next run.
"""

import fcntl
import os
import sys

from . import osgeo4w, wine

if __name__ == "__main__":
    if os.geteuid():
        sys.exit("This sets Wine up in a chroot, so it must run as root.")
    wine.CACHE.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(wine.CACHE, os.O_RDONLY), fcntl.LOCK_EX)  # other checkouts share it
    wine.set_up()
    osgeo4w.set_up()
    sys.exit(osgeo4w.run_python("-m", "scripts.windows.steps", *sys.argv[1:]))
