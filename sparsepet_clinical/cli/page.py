"""`page`: how to reach a node's status page."""

from sparsepet_clinical.cli.options import NodeArgument
from sparsepet_clinical.errors import InputError


def page(folder: NodeArgument) -> None:
    """Print the address of the running node's status page, and the token to log in with."""
    from sparsepet_clinical.node.config import load_config
    from sparsepet_clinical.node.folder import is_running
    from sparsepet_clinical.node.web.tokens import LOGIN_TOKEN, PAGE_URL, token

    if not load_config(folder).page.enabled:
        raise InputError(f"The node.toml of {folder} switches the page off.")
    if not (is_running(folder) and (folder / PAGE_URL).exists()):
        raise InputError(f"No node is running on {folder}. Start it with `serve`.")
    print(f"Page:  {(folder / PAGE_URL).read_text(encoding='utf-8')}\nToken: {token(folder, LOGIN_TOKEN)}")
