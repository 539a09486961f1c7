"""pycolmap, set up once. Every other module takes it from here."""

import signal
import threading

from ....protocol.messages import UserError

_on_termination = signal.getsignal(signal.SIGTERM)
try:
    import pycolmap
except (ImportError, RuntimeError) as error:
    raise UserError(
        "no_pycolmap",
        "Orienting images needs pycolmap, which this Python lacks. Install the engine again, or "
        "give an orientation file.",
    ) from error

__all__ = ["pycolmap"]

# As it loads, pycolmap takes SIGTERM for its crash report, but that is how a job is cancelled.
if _on_termination is not None and threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGTERM, _on_termination)
pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
pycolmap.logging.logtostderr = True  # and not to files
