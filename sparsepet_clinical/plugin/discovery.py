"""Finding installed plugins through their entry points."""

from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

from pydantic import BaseModel

from sparsepet_clinical.errors import InputError, one_line
from sparsepet_clinical.plugin.contract import CONTRACT_VERSION, PLAIN_NAME, Hook, Plugin, Role
from sparsepet_clinical.plugin.settings import describe_settings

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
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A third party's import may raise anything, or call sys.exit.
            installed.broken[name] = str(error) if isinstance(error, _DeclarationError) else one_line(error)
    return installed


def find_plugin(name: str) -> Plugin:
    """The installed plugin of that name."""
    return discover().named(name)


def unloadable_hooks(plugin: Plugin) -> dict[str, str]:
    """By hook, why it cannot be imported. A declaration is light, so only this shows a missing library."""
    faults = {}
    for name, hook in plugin.hooks.items():
        try:
            hook.load()
        except InputError as error:
            faults[name] = str(error)
    return faults


class _DeclarationError(Exception):
    """It imports, but cannot be used."""


def _load(name: str, points: list[EntryPoint]) -> Plugin:
    if len({point.value for point in points}) > 1:
        owners = " and ".join(sorted(point.dist.name if point.dist else point.value for point in points))
        raise _DeclarationError(f"two packages register this name, {owners}; remove one")
    plugin = points[0].load()
    if not isinstance(plugin, Plugin):
        raise _DeclarationError(f"{points[0].value} is not a Plugin")
    if fault := _fault(name, plugin):
        raise _DeclarationError(fault)
    return plugin


def _fault(name: str, plugin: Plugin) -> str | None:
    """What the commands and the node would stumble over, in the midst of other plugins' work."""
    if plugin.contract_version != CONTRACT_VERSION:
        return f"it is written for contract {plugin.contract_version!r}, and this release has {CONTRACT_VERSION}"
    if plugin.name != name or not PLAIN_NAME.fullmatch(name):
        return "its name must equal its entry point's, in lower-case letters, digits and hyphens"
    if not isinstance(plugin.version, str):
        return 'its version must be text, such as "1"'
    if not isinstance(plugin.roles, tuple | list) or not all(isinstance(role, Role) for role in plugin.roles):
        return "its roles must be a tuple of Role, such as (Role(...),)"
    if not plugin.roles or len({role.name for role in plugin.roles}) < len(plugin.roles):
        return "it needs at least one role, and a different name for each"
    for key, hook in {"run": plugin.run, **plugin.hooks}.items():
        if not (isinstance(hook, Hook) and isinstance(hook.settings, type) and issubclass(hook.settings, BaseModel)):
            return f'its {key} must be a Hook("module:function", a subclass of Settings)'
        list(describe_settings(hook.settings))  # Help and node.toml's comments are made of them.
    return None
