"""Modules: their base, the layers, and the models that stack them."""
