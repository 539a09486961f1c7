"""Puts resources/ and the translations inside the package, which pyproject.toml cannot do."""

from setuptools import find_packages, setup

FOLDERS = {"stereo_plugin.resources": "resources", "stereo_plugin.i18n": "i18n"}

setup(
    packages=[*find_packages(include=["stereo_plugin*"]), *FOLDERS],
    package_dir=FOLDERS,
    package_data={"stereo_plugin.resources": ["**/*"], "stereo_plugin.i18n": ["*.mo"]},
    include_package_data=False,
)
