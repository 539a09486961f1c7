"""Files of other kinds, and damaged ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stereo_plugin.protocol.messages import UserError
from tests.formats.native_files import (
    CASES,
    metashape,
    read_files,
)
from tests.formats.one_camera import (
    WKT,
)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.psx", "<document/>", "Metashape project.*Agisoft XML"),
        ("bundle.out", "# Bundle file v0.3\n2 5\n1 2 3", "Bundler"),
        ("a_pmatrix.txt", "a.jpg" + " 1.5" * 12, "calibrated_camera_parameters"),
        ("gcp_list.txt", "EPSG:25832\n1.5 2.5 3 100 50 a.JPG gcp1", "--control"),
        ("a.prj", WKT, "coordinate system"),
        ("a.xml", "<other/>", "XML of an unknown kind"),
        ("a.json", '{"a": [1, 2, 3]}', "JSON of an unknown kind"),
        ("a.yaml", "c: {im_size: [4, 3], focal_len: 2}", "--interior"),
        (
            "a.xml",
            metashape('LOCAL_CS["Local"]').replace("translation", "unused"),
            "local coordinates",
        ),
        ("a.xml", metashape()[:-30], "damaged"),
        ("p_calibrated_camera_parameters.txt", "camera matrix K [3x3]", "p_offset.xyz"),
    ],
)
def test_what_is_not_read_is_named(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read_files(tmp_path, {name: content})


SCRAPS = ["", "0", "-", "x", " ", "\n", "nan", "1e999", "9" * 30, "<", "$", '"', "null"]


@settings(max_examples=400)
@given(
    st.sampled_from(list(CASES)),
    st.integers(0, 2),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.sampled_from(SCRAPS)), max_size=2),
)
def test_a_mangled_file_gives_finite_numbers_or_one_line(tmp_path_factory, case, which, edits):
    files, options, *_ = CASES[case]
    name = list(files)[which % len(files)]
    content = files[name]
    for place, length, scrap in edits:
        at = int(place * len(content))
        content = content[:at] + scrap + content[at + length :]
    try:
        (record,) = read_files(
            tmp_path_factory.mktemp("m"), files | {name: content}, **options
        ).records
    except UserError as error:
        assert "\n" not in str(error)
    else:
        assert np.isfinite([*record.centre, *record.angles, record.interior.focal_px]).all()
