"""Scoring DSMs against a reference."""

from ...protocol.events import Progress, Report, Result
from ...protocol.jobs.evaluate import Evaluate
from ...protocol.messages import Message
from ..evaluation.check_points import AccuracyTest, accuracy_lines, check
from ..evaluation.comparison import Comparison, ComparisonInputs, open_dsm
from ..evaluation.maps import Overview, write_difference
from ..evaluation.rows import leave_out_calibration, leave_out_seen_ground, open_surfaces
from ..evaluation.scoring import score
from ..evaluation.tables import OUTPUTS, scope, summary, write_csv, write_json
from ..formats.outputs import Outputs
from ..formats.references import ReferenceOptions
from ..formats.styles import write_difference_style


def run(job: Evaluate, report: Report) -> Result:
    comparison = Comparison.open(job.unpack(ComparisonInputs), job.unpack(ReferenceOptions), report)
    compared = [open_dsm(source) for source in job.compare]
    held_out = leave_out_calibration(comparison, [comparison.dsm, *compared])
    leave_out_seen_ground(comparison, [comparison.dsm, *compared])
    surfaces = open_surfaces(comparison, compared, job.label)
    paths = {name: getattr(job, name) for name in OUTPUTS}

    with Outputs([*comparison.files, *(surface.source for surface in surfaces)]) as outputs:
        drafts = {name: outputs.claim(path) for name, path in paths.items() if path}
        with comparison.points() as tiles:
            surfaces = comparison.checked(tiles, surfaces, job.align)
            check_points = check(comparison, surfaces[0], job.unpack(AccuracyTest))
            values, tallies = score(comparison, tiles, surfaces, job.distance)
            values |= {**paths, "held_out": held_out, "check_points": check_points}
            values["scope"] = scope(values)
            values["vertical_accuracy"] = accuracy_lines(check_points) if check_points else []
            if job.difference:
                shown = [surface for surface in surfaces if surface.role == "dsm"][-1]
                write_difference(drafts["difference"], tiles, shown, report)
                write_difference_style(drafts["difference"], values["difference_limit"])
            if job.report:
                from ..evaluation.report import ReportSettings, write_report  # slow to load

                report(Progress(Message("Writing the report"), 0, 1))
                overview = Overview(tiles, tiles.grid.window_of(comparison.area.bounds))
                settings = job.unpack(ReportSettings)
                write_report(drafts["report"], settings, values, overview, surfaces, tallies)
        if job.csv:
            write_csv(drafts["csv"], values)
        if job.json_file:
            write_json(drafts["json_file"], values)
    return Result(values, summary(values))
