"""Plain data and geometry. Imports nothing else from orveil."""
