"""Settings for the tests and the doctests."""

import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("agg")

patient = settings(deadline=None, suppress_health_check=list(HealthCheck), database=None)
settings.register_profile("quick", patient, max_examples=30, derandomize=True)
settings.register_profile("thorough", patient, max_examples=600, derandomize=False)
settings.load_profile("quick")
