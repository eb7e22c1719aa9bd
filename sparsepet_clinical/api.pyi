from .errors import InputError as InputError
from .imaging.volume import Units as Units
from .imaging.volume import Volume as Volume
from .models.manifest import SHIPPED_MODELS as SHIPPED_MODELS
from .models.manifest import Model as Model
from .models.manifest import load_model as load_model
from .models.manifest import write_manifest as write_manifest
