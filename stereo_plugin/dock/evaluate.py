"""The Evaluate panel: scores, the comparison of models, and changes since the reference."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QAction, QSplitter, QVBoxLayout, QWidget

from ..algorithms.loaded_layers import layers_showing
from ..protocol.colours import score_colour
from ..protocol.events import Result
from ..protocol.jobs.changes import Changes
from ..protocol.jobs.evaluate import ComparisonJob, Evaluate
from ..protocol.jobs.reconstruct import Reconstruct
from ..protocol.messages import Message
from ..protocol.options import Job
from ..translation import language, tr
from .delivery import point_clouds
from .form import Form, option_names
from .panel import Panel
from .results import (
    Role,
    add_difference,
    add_layer,
    add_point_cloud,
    add_surface,
    layer_group,
    layer_of,
    new_group,
    show_in_profiles,
)
from .scores import Scores
from .session import Action, Session
from .survey_check import SurveyCheck
from .widgets import Tone, push_button, row_of

_MOST_CLOUD_LAYERS = 20  # QGIS indexes each
_LEGEND_LETTERS = 28
_REFERENCE_COLOUR = "#808080"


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
        models = self._compared_models()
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

    def _compared_models(self) -> dict[str, str]:
        """What each is called."""
        chosen = self._survey.value("model")
        is_pretrained = chosen != "sgm" and chosen not in self.session.models
        pretrained = chosen if is_pretrained else Reconstruct.model
        return {"sgm": "SGM", pretrained: tr("Pretrained"), **self.session.models}

    def _show_comparison(self, job: Reconstruct | Evaluate, result: Result) -> None:
        if isinstance(job, Reconstruct):
            name = self._compared_models().get(job.model, "")
            add_surface(job.output, result.values["height_range"], name=name)
            return
        rows = list(_dsm_rows(result).values())
        # Holes count as misses, or the model that keeps least would win.
        cell = list(rows[0]["accuracy_by_cell_size"])[-1]
        shares = [row["recall"] * (row["accuracy_by_cell_size"][cell] or 0) / 100 for row in rows]
        best = shares.index(max(shares))
        winner = Message(
            "{name} is best: {share:.1f}% of the reference points have a height within "
            "{distance:g} m.",
            name=rows[best]["name"],
            share=shares[best],
            distance=float(cell),
        )
        self._show(job, result, winner)
        for index, source in enumerate((job.dsm, *job.compare)):
            if layer := layer_of(source):
                layer_group(layer).setItemVisibilityChecked(index == best)
                layer_group(layer).setExpanded(index == best)
                if index == best:
                    self.session.surface_made.emit(layer)

    def _show(self, job: Evaluate, result: Result, *verdict: Message) -> None:
        self._report = job.report or ""
        self.scores.show_scores(result.values["scores"])
        self.outcome.show()
        lines = [*verdict, *result.values["scope"], *result.values["vertical_accuracy"]]
        self.show_summary([*lines, *result.values["notes"]], Tone.PLAIN)
        self.reveal(self.outcome)
        if job.difference:
            add_difference(job.difference, job.dsm, Path(self._report).stem)

        # Each surface takes the colour of its row in the table.
        for source, row in zip((job.dsm, *job.compare), _dsm_rows(result)):
            if layer := layer_of(source):
                show_in_profiles(layer, score_colour(row))
        for pick in self.form["references"].value() or []:
            if not isinstance(pick, str):
                show_in_profiles(pick, _REFERENCE_COLOUR)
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

    def _add_references_to_project(self) -> None:
        """A profile shows layers only."""
        picks = self.form["references"].value() or []
        paths = [Path(pick) for pick in picks if isinstance(pick, str)]
        files = [file for path in paths for file in (path.iterdir() if path.is_dir() else [path])]
        clouds = list(map(str, point_clouds(sorted(files))))
        missing = [cloud for cloud in clouds if not layers_showing([cloud], QgsProject.instance())]
        if 0 < len(missing) <= _MOST_CLOUD_LAYERS:
            group = new_group(tr("Reference"))
            for layer in filter(None, [add_point_cloud(cloud, group) for cloud in missing]):
                show_in_profiles(layer, _REFERENCE_COLOUR)

    def _open_profile(self) -> None:
        self._add_references_to_project()
        window = self.session.iface.mainWindow()
        if action := window.findChild(QAction, "mActionElevationProfile"):
            action.trigger()
            _widen_profile_legends(window)
        else:
            self.problem.display(tr("Open an elevation profile from the View menu."))


def _widen_profile_legends(window: QWidget) -> None:
    """QGIS leaves room for one letter of each layer's name."""
    for splitter in window.findChildren(QSplitter):
        if splitter.parent().inherits("QgsElevationProfileWidget"):
            legend = splitter.widget(0)
            legend.setMinimumWidth(_LEGEND_LETTERS * legend.fontMetrics().averageCharWidth())


def _dsm_rows(result: Result) -> dict[int, dict[str, Any]]:
    """The scores of the DSMs as they were given, by their row in the table."""
    rows = enumerate(result.values["scores"])
    return {i: row for i, row in rows if row["role"] != "ortho_dem" and not row["aligned"]}
