"""A site: what `adapt` stores, and how a run uses it."""
