# What development needs besides the engine's libraries, which are in resources/requirements.txt.
dependencies:
  - setuptools
  - qgis=3.44
  - libopenblas  # the qgis program does not start without it
  - distributed
  - pytest
  - pytest-qt
  - pytest-xdist
  - hypothesis
  - ruff
  - mypy
  - pip:
      - bandit
      - import-linter
      - types-PyYAML
      - polib
      - vermin
