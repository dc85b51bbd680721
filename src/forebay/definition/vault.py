"""Secrets in Azure Key Vault."""

import re

lazy from azure.core.exceptions import AzureError, ClientAuthenticationError
lazy from azure.keyvault.secrets import SecretClient

from forebay.errors import DefinitionError, SystemFault, needs_extra

_ADDRESS = re.compile(r"(https://[^/\s]+)/+secrets/([0-9A-Za-z-]+)(?:/([0-9A-Za-z]+))?/?")


def open_vault(url: str) -> SecretClient:
    """Signs in as Azure's tools do: the environment, a managed identity, or `az login`."""
    with needs_extra("azure"):
        from azure.identity import DefaultAzureCredential
        from azure.keyvault.secrets import SecretClient
    return SecretClient(url, DefaultAzureCredential(), retry_total=3, connection_timeout=20)


class Vaults:
    """Signs in to each vault once."""

    def __init__(self) -> None:
        self._clients: dict[str, SecretClient] = {}

    def secret(self, address: str) -> str:
        found = _ADDRESS.fullmatch(address)
        if found is None:
            raise DefinitionError(
                "write a Key Vault secret as ${keyvault:https://VAULT.vault.azure.net/secrets/NAME}"
            )
        vault, name, version = found.groups()
        if vault not in self._clients:
            self._clients[vault] = open_vault(vault)
        try:
            return self._clients[vault].get_secret(name, version).value or ""
        except (AzureError, ValueError) as error:
            status = getattr(error, "status_code", None)
            if status == 404:
                raise DefinitionError(f"the vault {vault} has no secret '{name}'") from None
            message = f"Cannot get the secret '{name}' from {vault}: {error}"
            if status == 403 or isinstance(error, ClientAuthenticationError | ValueError):
                raise DefinitionError(message) from None
            raise SystemFault(message) from None
