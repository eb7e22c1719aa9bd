"""`plugins`: what is installed."""


def plugins() -> None:
    """List the installed plugins, with their inputs, metrics and settings, and whatever fails to import."""
    from sparsepet_clinical.cli.outcomes import print_table
    from sparsepet_clinical.plugin.discovery import discover, unloadable_hooks
    from sparsepet_clinical.plugin.settings import describe_settings

    installed = discover()
    for plugin in installed.plugins.values():
        roles = (role.name if role.required else f"{role.name} (optional)" for role in plugin.roles)
        print(f"{plugin.name} {plugin.version}: {plugin.summary}\n  Inputs: {', '.join(roles)}")
        if plugin.metric_names:
            print(f"  Metrics: {', '.join(plugin.metric_names)}")
        hooks = {"process": plugin.run, "simulate": plugin.simulate, "train": plugin.train, "evaluate": plugin.evaluate}
        for command, hook in hooks.items():
            if hook is not None:
                settings = list(describe_settings(hook.settings))
                print(f"\n  Settings of {command}:{'' if settings else ' none'}")
                print_table(
                    (f"    {name}" if default is None else f"    {name}={default}", meaning)
                    for name, default, meaning in settings
                )
        print()
    for name, reason in installed.broken.items():
        print(f"{name} cannot be loaded: {reason}")
    for name, plugin in installed.plugins.items():  # Last, because importing the hooks takes seconds.
        for hook_name, fault in unloadable_hooks(plugin).items():
            print(f"The hook {hook_name} of {name} is broken: {fault}")
