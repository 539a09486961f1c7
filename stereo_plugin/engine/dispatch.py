"""Runs a job's workflow and turns its faults into events."""

import signal
from importlib import import_module
from typing import Any

from ..protocol.events import Failure, Report, Result
from ..protocol.messages import Message, UserError
from ..protocol.options import Job
from .matching.memory import is_out_of_memory


def carry_out(kind: type[Job], values: dict[str, Any], report: Report) -> Result | Failure:
    # Being terminated unwinds like Ctrl+C, so that unfinished outputs are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        job = kind.from_values(values)
        # Imported late, so that light jobs start without torch.
        workflow = import_module(f"{__package__}.commands.{job.command}")
        return workflow.run(job, report)
    except UserError as error:
        return Failure(error.code, error.message)
    except KeyboardInterrupt:
        return Failure("cancelled", Message("Cancelled."))
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        advice = Message("Out of memory. Close other programs, or choose a smaller area.")
        return Failure("out_of_memory", advice)
    except OSError as error:
        advice = Message("{cause}. Check the path, its rights and the disk.", cause=str(error))
        return Failure("system", advice)
