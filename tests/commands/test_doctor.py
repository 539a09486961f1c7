import pytest

from stereo_plugin import requirements
from stereo_plugin.engine.commands import doctor
from stereo_plugin.protocol.events import ignore
from stereo_plugin.protocol.jobs.doctor import Doctor
from stereo_plugin.protocol.messages import UserError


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


def test_a_dll_that_does_not_load_names_the_runtime(monkeypatch):
    def load(library):
        error = OSError("Error loading c10.dll")
        error.winerror = 1114
        raise error

    monkeypatch.setattr(doctor, "import_module", load)
    with pytest.raises(UserError, match=r"c10\.dll.*Visual C\+\+"):
        doctor.run(Doctor(), ignore)
