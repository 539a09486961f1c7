from stereo_plugin import requirements
from stereo_plugin.engine.commands import doctor
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.doctor import Doctor


def test_it_follows_the_requirements_and_passes_without_an_optional_one(tmp_path, monkeypatch):
    listed = tmp_path / "requirements.txt"
    listed.write_text(
        '# a comment\npyyaml\ncharset-normalizer>=2\nlaspy[lazrs]>=2.5\ntqdm; os_name != "java"\n'
        'absent>=4.2; os_name != "java"\n'
    )
    monkeypatch.setattr(requirements, "FILE", listed)
    values = doctor.run(Doctor(), ignore).values
    expected = ["Python", "GDAL", "yaml", "charset_normalizer", "laspy", "tqdm"]
    assert list(values["versions"])[:6] == expected and "absent" not in values["versions"]
    assert "cannot load absent" in str(values["warnings"][0])
