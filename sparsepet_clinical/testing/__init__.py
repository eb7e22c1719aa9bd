"""Checking a plugin against the contract, from the plugin's own tests."""

from sparsepet_clinical.testing.check import ContractError, check_plugin

__all__ = ["ContractError", "check_plugin"]
