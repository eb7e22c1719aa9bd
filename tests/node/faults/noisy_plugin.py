"""The toy plugin with another result at each run, so that a job that is published twice shows."""

import random
from dataclasses import replace

from sparsepet_clinical.plugin import Hook
from tests.support.toy_plugins import TOY, ToySettings, run_images


def run(inputs, settings, progress):
    gain = settings.gain * random.SystemRandom().uniform(1, 1.2)
    return run_images(inputs, settings.model_copy(update={"gain": gain}), progress)


NOISY = replace(TOY, name="noisy", run=Hook(f"{__name__}:run", ToySettings))
