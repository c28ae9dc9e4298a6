import os

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.cluster"]

os.environ["MPLBACKEND"] = "Agg"

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(params=["native", "reference"], scope="session")
def backend(request):
    return request.param
