import json

import pytest


@pytest.fixture
def layer_of(tmp_path):
    """Writes rings as a polygon layer, each with its attributes."""

    def write(name, crs, *features):
        rows = [
            {
                "type": "Feature",
                "properties": fields,
                "geometry": {"type": "Polygon", "coordinates": [ring]},
            }
            for ring, fields in features
        ]
        named_crs = {"type": "name", "properties": {"name": crs}}
        path = tmp_path / f"{name}.geojson"
        path.write_text(
            json.dumps({"type": "FeatureCollection", "crs": named_crs, "features": rows})
        )
        return str(path)

    return write
