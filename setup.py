"""Puts resources/ inside the package, which pyproject.toml alone cannot do."""

from setuptools import find_packages, setup

RESOURCES = "stereo_plugin.resources"

setup(
    packages=[*find_packages(include=["stereo_plugin*"]), RESOURCES],
    package_dir={RESOURCES: "resources"},
    package_data={RESOURCES: ["**/*"]},
    include_package_data=False,
)
