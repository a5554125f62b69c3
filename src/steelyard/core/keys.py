"""A mark that no experiment's text can carry."""


class ProviderKey(str):
    """The variable of a provider's usual key, when that key is to go to that provider alone."""
