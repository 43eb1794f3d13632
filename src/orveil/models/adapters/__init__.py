"""Adapters that give third-party models the interfaces that `Networks` calls."""
