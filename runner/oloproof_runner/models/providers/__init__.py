"""One module for each model provider.

To add a provider, add a module here that lists its `Provider` objects in `PROVIDERS`. The registry
finds it, and the name of a `ChatProvider` becomes a value of `provider:` in the config. These
modules are imported whenever a config is read, so import an SDK only where it is used.
"""
