import csv
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from stereo_plugin.engine.cli import main
from stereo_plugin.engine.formats.heights import open_heights
from stereo_plugin.protocol.messages import UserError
from stereo_plugin.protocol.references import ReferenceSource
from tests.evaluation.files import NORTH, WEST, evaluate, figures, write_cloud, write_dsm

MARKUP = '=1+1 </title><script>alert("é")</script><img src=x> $\\oops$ {0}'


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(scene, tmp_path):
    reference = ReferenceSource(scene.cloud, name="<b>LiDAR</b>", subset="Z < 9999")
    values = evaluate(scene.dsm, reference, label=(MARKUP,), report=str(tmp_path / "r.html"))
    page = Parsed((tmp_path / "r.html").read_text("utf-8"))
    assert not page.tags & {"script", "b", "link"}
    assert len(page.links) == 5
    assert all(link.startswith("data:image/png") for link in page.links)
    assert str(Path(scene.dsm).parent) not in page.text
    for shown in (MARKUP, "<b>LiDAR</b>", "Z < 9999", f"{values['recall']:.1f}", "0.5 m cells"):
        assert shown in page.text


def test_csv_and_json_hold_the_scores(scene, tmp_path):
    table, whole = tmp_path / "s.csv", tmp_path / "s.json"
    values = evaluate(scene.dsm, scene.cloud, label=(MARKUP,), csv=str(table), json_file=str(whole))
    assert figures(json.loads(whole.read_text())) == scene.expected
    first, *parts = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert first["name"] == "'" + MARKUP
    assert float(first["accuracy_0.5"]) == values["accuracy"]["0.5"]
    assert (
        sum(int(part["points"]) for part in parts if part["group"] == "slope") == values["points"]
    )


def test_the_difference_is_each_cells_mean_error(tmp_path):
    dsm = write_dsm(tmp_path / "d.tif", [[10, 10, np.nan]])
    cloud = write_cloud(
        tmp_path / "a.las", WEST + np.array([0.2, 0.7, 2.5]), [NORTH - 0.5] * 3, [9, 8, 7]
    )
    limit = evaluate(dsm, cloud, difference=str(tmp_path / "e.tif"))["difference_limit"]
    np.testing.assert_array_equal(open_heights(tmp_path / "e.tif").read(), [[1.5, np.nan, np.nan]])
    ramp = [float(item.get("value")) for item in ElementTree.parse(tmp_path / "e.qml").iter("item")]
    assert (ramp[0], ramp[2], ramp[-1]) == (-limit, 0, limit)


def test_a_failure_leaves_outputs_and_inputs_alone(scene, tmp_path):
    report = tmp_path / "r.html"
    report.write_text("before")
    with pytest.raises(UserError):
        evaluate(
            scene.dsm, scene.cloud, classes="9", report=str(report), csv=str(tmp_path / "s.csv")
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]
    for output in ({"difference": scene.dsm}, {"csv": scene.cloud}):
        with pytest.raises(UserError, match="also an input"):
            evaluate(scene.dsm, scene.cloud, **output)


def test_the_command_prints_json(scene, capsys):
    assert main(["evaluate", scene.dsm, scene.cloud, "--json"]) == 0
    assert figures(json.loads(capsys.readouterr().out)) == scene.expected


def test_the_summary_states_scope_and_shift(scene, capsys):
    assert main(["evaluate", scene.dsm, scene.cloud, "--align"]) == 0
    printed = capsys.readouterr().out
    assert "in 1200 m² of the DSM's extent, on 0.5 m cells" in printed
    assert "export with --shift 0.000 0.000" in printed


def test_neither_job_loads_torch():
    modules = "stereo_plugin.engine.commands.evaluate, stereo_plugin.engine.commands.changes"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
