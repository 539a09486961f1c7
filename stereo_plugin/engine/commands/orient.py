"""`stereo-dsm orient`: adjusts a survey's cameras, or finds them, and writes them as a table."""

from pathlib import Path

from ...protocol.events import Report, Result
from ...protocol.jobs.orient import Orient
from ...protocol.messages import Message, UserError
from ..core.calls import Caller
from ..formats.outputs import Outputs
from ..formats.records import portable
from .survey import block_of, claim_orientation_files, orient_block, source_files


def run(job: Orient, report: Report) -> Result:
    output = Path(job.output)
    if output.suffix.lower() != ".csv":
        raise UserError(
            "bad_format", "{file} will be a table, so it must end in .csv. Rename it.", file=output
        )
    with Outputs(source_files(job)) as outputs:
        ground = f"{output.with_suffix('')}_ground.tif"
        files = claim_orientation_files(job, outputs, job.output, ground)
        result = orient_block(job, block_of(job), Caller(report)).result
        block = result.block
        files = files.write(block)
    values = {
        "output": job.output,
        "ortho_dem": files.places.get("ortho_dem"),
        "kind": block.imagery.value,
        "crs": block.crs,
        "changed": result.is_changed,
        **result.record,
        **portable({"left_out": block.left_out_record, "calibration": block.calibration}, output),
    }
    wrote = Message("Wrote {count} cameras to {file}.", count=len(block.images), file=job.output)
    return Result(values, [wrote, *result.lines])
