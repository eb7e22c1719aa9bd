"""The card that goes with a model."""

from sparsepet_lowdose.properties import Properties
from sparsepet_lowdose.settings import TrainSettings

CARD_FILE = "README.md"


def model_card(settings: TrainSettings, properties: Properties, n_simulated: int) -> str:
    if n_simulated == properties.n_subjects:
        origin = (
            "**Trained on simulation alone.** It has not been compared with a patient's standard-dose scan. Run "
            "`evaluate low-dose` on your own pairs before you rely on it."
        )
    else:
        origin = (
            "**Patient data.** The model holds its subjects' brain images. They are skull-stripped and carry no names, "
            "dates or file paths, but a brain's folds can identify it. Store and share it as you would the scans."
        )
    return (
        f"""# {settings.name}

A model for the plugin `low-dose`, which predicts standard-dose brain PET from low-dose PET and MR. It is for
research, and is not a cleared medical device.

{origin}

| | |
|---|---|
| Tracer | {properties.tracer} |
| Subjects | {properties.n_subjects}, of which {n_simulated} simulated |
| MR | {", ".join(properties.channels).upper() or "none"} |
| Low-dose noise, over typical brain uptake | {properties.noise[0]:.1%} to {properties.noise[1]:.1%} |
| Grain of that noise, FWHM | {properties.noise_fwhm_mm[0]:.1f} to {properties.noise_fwhm_mm[1]:.1f} mm |
| Layers of `preset=paper` | {properties.paper_layers} |

It is not for another tracer, PET without attenuation correction, or anything but the brain. The method, its limits
and the shipped model's measured figures are in `docs/low-dose.md`.

{settings.credit}
""".rstrip()
        + "\n"
    )
