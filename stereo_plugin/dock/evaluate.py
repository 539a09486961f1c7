"""The Evaluate panel: scores, the comparison of models, and changes since the reference."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QAction, QVBoxLayout, QWidget

from ..protocol.colours import score_colour
from ..protocol.events import Result
from ..protocol.jobs.changes import Changes
from ..protocol.jobs.evaluate import ComparisonJob, Evaluate
from ..protocol.jobs.reconstruct import Reconstruct
from ..protocol.options import Job
from ..translation import language, tr
from .form import Form, option_names
from .panel import Panel
from .results import (
    Role,
    add_difference,
    add_layer,
    add_surface,
    layer_of,
    new_group,
    show_in_profiles,
)
from .scores import Scores
from .session import Action, Session
from .survey_check import SurveyCheck
from .widgets import Tone, push_button, row_of


class EvaluatePanel(Panel):
    def __init__(self, session: Session, survey: SurveyCheck) -> None:
        super().__init__(session, tr("Evaluate"))
        self._survey = survey
        self._report = ""
        shown = option_names(Evaluate) - {"label", "report", "language"}
        folded = {"compare", "exclude", "difference", "csv", "json_file"}
        self.form = self.save_with_project("evaluate", Form(session, Evaluate, shown, folded))
        self.form.set_default("difference", True)
        filters = option_names(Changes) - option_names(ComparisonJob)
        self.filters = self.save_with_project(
            "changes", Form(session, Changes, filters, folded=filters)
        )
        self.filters.more.setTitle(tr("What counts as a change"))

        self.scores, self.outcome = Scores(), QWidget()
        self.open_report = push_button(tr("Open report"), self._open_report)
        self.open_profile = push_button(tr("Elevation profile"), self._open_profile)
        column = QVBoxLayout(self.outcome)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.scores)
        column.addLayout(row_of(self.open_report, self.open_profile))
        self.outcome.hide()
        self.add(self.form, self.filters, self.outcome, self.summary)

        score = self.button(Action("score", tr("Score"), self._jobs, self._show, self._missing))
        changes = Action(
            "changes", tr("Changes"), self._change_jobs, self._show_changes, self._missing
        )
        compare = Action(
            "compare",
            tr("Compare models"),
            self._comparison_jobs,
            self._show_comparison,
            lambda: survey.missing() or self._missing_reference(),
            resumable=True,
            help=tr(
                "Reconstructs with SGM, the pretrained model and each learned one, and scores all."
            ),
        )
        self.footer.addLayout(row_of(self.button(compare), self.button(changes), score))
        session.surface_made.connect(self.form["dsm"].set_value)
        session.references_suggested.connect(self.form["references"].set_value)

    def clear_results(self) -> None:
        super().clear_results()
        self.outcome.hide()

    def _missing(self) -> str:
        if not self.form["dsm"].value():
            return tr("Choose a DSM, or reconstruct one first.")
        return self._missing_reference()

    def _missing_reference(self) -> str:
        return "" if self.form["references"].value() else tr("Tick or add the reference.")

    def _jobs(self) -> list[Job]:
        picks = [self.form["dsm"].value(), *(self.form["compare"].value() or [])]
        names = [Path(pick).stem if isinstance(pick, str) else pick.name() for pick in picks]
        return [self._evaluation(self.session.new_path("scores", ".html"), label=names)]

    def _evaluation(self, report: Path, **own: Any) -> Evaluate:
        values = self.form.values(self.session.folder / "inputs") | self.form.outputs(report)
        return Evaluate.from_values(values | {"report": str(report), "language": language()} | own)

    def _comparison_jobs(self) -> list[Job]:
        """The published comparison: SGM, the pretrained model, and each round of learning."""
        chosen = self._survey.value("model")
        pretrained = (
            Reconstruct.model if chosen == "sgm" or chosen in self.session.models else chosen
        )
        models = {"sgm": "SGM", pretrained: tr("Pretrained"), **self.session.models}
        report = self.session.new_path("comparison", ".html")
        runs = [
            self._survey.job(
                Reconstruct,
                model=model,
                output=str(
                    self.session.new_path(f"{report.stem}_{row}_{Path(model).stem}", ".tif")
                ),
            )
            for row, model in enumerate(models, start=1)
        ]
        first, *others = (run.output for run in runs)
        names = list(models.values())
        return [
            *runs,
            self._evaluation(report, dsm=first, compare=others, label=names, difference=None),
        ]

    def _show_comparison(self, job: Reconstruct | Evaluate, result: Result) -> None:
        if isinstance(job, Evaluate):
            self._show(job, result)
        else:
            add_surface(job.output, result.values["height_range"])

    def _show(self, job: Evaluate, result: Result) -> None:
        self._report = job.report or ""
        scores = result.values["scores"]
        self.scores.show_scores(scores)
        self.outcome.show()
        self.show_summary([*result.values["scope"], *result.values["notes"]], Tone.PLAIN)
        self.reveal(self.outcome)
        if job.difference:
            add_difference(job.difference, job.dsm, Path(self._report).stem)

        # Each surface takes the colour of its row in the table.
        rows = [i for i, s in enumerate(scores) if s["role"] != "ortho_dem" and not s["aligned"]]
        for source, row in zip((job.dsm, *job.compare), rows):
            if layer := layer_of(source):
                show_in_profiles(layer, score_colour(row))
        for pick in self.form["references"].value() or []:
            if not isinstance(pick, str):
                show_in_profiles(pick, "#808080")
        if result.values["shift"]:
            self.session.shift_found.emit(job.dsm, result.values["shift"])

    def _change_jobs(self) -> list[Job]:
        given = self.form.values(self.session.folder / "inputs")
        shared = {name: given[name] for name in given.keys() & option_names(ComparisonJob)}
        output = {"output": str(self.session.new_path("changes", ".gpkg"))}
        return [Changes.from_values(shared | self.filters.values() | output)]

    def _show_changes(self, job: Changes, result: Result) -> None:
        name = Path(job.output).stem
        add_layer(QgsVectorLayer(job.output, name, "ogr"), new_group(name), Role.PICTURE)
        self.show_summary(result.summary)
        self.reveal(self.summary)

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._report))

    def _open_profile(self) -> None:
        window = self.session.iface.mainWindow()
        if action := window.findChild(QAction, "mActionElevationProfile"):
            action.trigger()
        else:
            self.problem.display(tr("Open an elevation profile from the View menu."))
