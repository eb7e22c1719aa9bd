"""Finding installed plugins through their entry points."""

from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

from sparsepet_clinical.errors import InputError
from sparsepet_clinical.plugin.contract import CONTRACT_VERSION, PLAIN_NAME, Plugin

GROUP = "sparsepet_clinical.plugins"


@dataclass(frozen=True)
class Installed:
    """The plugins that load, and for each of the others the reason why it does not. Both are by name."""

    plugins: dict[str, Plugin]
    broken: dict[str, str]

    def named(self, name: str) -> Plugin:
        if name in self.broken:
            raise InputError(f"The plugin {name} cannot be loaded: {self.broken[name]}")
        if name not in self.plugins:
            raise InputError(f"No plugin is called {name}. Installed: {', '.join(self.plugins) or 'none'}.")
        return self.plugins[name]


def discover() -> Installed:
    """Load every declaration. One that is broken does not hide the others."""
    installed = Installed({}, {})
    points = entry_points(group=GROUP)
    for name in sorted(points.names):
        try:
            installed.plugins[name] = _load(name, list(points.select(name=name)))
        except Exception as error:  # a third party's import may raise anything
            installed.broken[name] = " ".join(f"{type(error).__name__}: {error}".split())
    return installed


def find_plugin(name: str) -> Plugin:
    """The installed plugin of that name."""
    return discover().named(name)


def _load(name: str, points: list[EntryPoint]) -> Plugin:
    if len({point.value for point in points}) > 1:
        raise ValueError("two packages register this name; remove one")
    plugin = points[0].load()
    if not isinstance(plugin, Plugin):
        raise TypeError(f"{points[0].value} is not a Plugin")
    if plugin.contract_version != CONTRACT_VERSION:
        raise ValueError(f"written for contract {plugin.contract_version}; this release has {CONTRACT_VERSION}")
    if plugin.name != name or not PLAIN_NAME.fullmatch(name):
        raise ValueError("its name must equal its entry point's, in lower-case letters, digits and hyphens")
    if not plugin.roles or len({role.name for role in plugin.roles}) < len(plugin.roles):
        raise ValueError("it needs at least one role, and a different name for each")
    return plugin
