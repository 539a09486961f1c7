import numpy as np
from scipy.ndimage import map_coordinates

from stereo_plugin.engine.synthetic.hard_cases import HardCases, HardScene
from stereo_plugin.engine.synthetic.render import Sun, photograph
from stereo_plugin.engine.synthetic.shapes import Plot
from stereo_plugin.engine.synthetic.survey import Survey, SurveyPlan


def test_a_lorry_takes_its_texture_along():
    survey = Survey(SurveyPlan())
    scene = HardScene(survey.town, HardCases(vehicles=True), Plot(10, 10, 0.5, 40, 40), seed=1)
    camera, places, roofs = survey.exposures[0].camera, [], []
    for number in (0, 1):
        town = scene.during(scene.town, 0, number)
        (body,) = town.features[-1].solids
        spots = [
            (*body.plot.part(along, across, 1, 1)[:2], body.eaves)
            for along in np.linspace(-7, 7, 60)
            for across in (-0.6, 0, 0.6)
        ]
        image = photograph(town, camera, Sun(), 0, town.materials["green"][None])[0]
        roofs.append(map_coordinates(image, camera.project(np.array(spots)).T[1::-1]))
        places.append(body.plot[:2])
    assert np.linalg.norm(np.subtract(*places)) >= 1
    assert np.corrcoef(roofs)[0, 1] > 0.8
