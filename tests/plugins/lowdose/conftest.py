"""One made-up subject, which the shipped model never saw, shared by the tests that need a whole brain."""

import pytest

from sparsepet_lowdose.model import LowDoseModel
from sparsepet_lowdose.restore import align, on_pet_grid, predict_default
from sparsepet_lowdose.settings import RunSettings, SimulateSettings
from sparsepet_lowdose.simulated_subject import SimulatedSubject
from sparsepet_lowdose.study import Study


@pytest.fixture(scope="session")
def model():
    return LowDoseModel(RunSettings().model_folder)


@pytest.fixture(scope="session")
def subject():
    return SimulatedSubject(None, SimulateSettings(seed=21, motion_mm=4), 0)


@pytest.fixture(scope="session")
def study(subject):
    return Study(subject.low_dose(), subject.mr())


@pytest.fixture(scope="session")
def noise_free(subject):
    return subject.noise_free()


@pytest.fixture(scope="session")
def aligned(study, model):
    return align(study, model)


@pytest.fixture(scope="session")
def prediction(aligned, model):
    return predict_default(aligned, model)


@pytest.fixture(scope="session")
def output(prediction, aligned):
    return on_pet_grid(prediction, aligned)
