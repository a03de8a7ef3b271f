import os

import pytest

from support import Project

# `make test LINE=...` exports its variables, which the commands under test would read.
MAKE_VARIABLES = "LINE PROFILE PYTORCH_SRC EXTRA SKIP BASE JOBS PYTHON OFFLINE WHEEL PATCH ONLY"


@pytest.fixture(autouse=True, scope="session")
def without_make_variables():
    for name in MAKE_VARIABLES.split():
        os.environ.pop(name, None)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
