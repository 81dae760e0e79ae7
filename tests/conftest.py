# SPDX-License-Identifier: MIT
import os

import pytest
from hypothesis import settings

from support import make_planted

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_ambient_credentials(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("ANTHROPIC_", "AWS_", "CLAUDE_", "CLOUD_ML_", "GOOGLE_", "OPENAI_", "GIT_", "QX_TIER")):
                patch.delenv(name)
        patch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path_factory.mktemp("no-credentials")))
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        yield


@pytest.fixture
def planted(tmp_path):
    return make_planted(tmp_path / "planted")
