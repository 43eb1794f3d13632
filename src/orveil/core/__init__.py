"""Plain data types, geometry and small utilities. Imports nothing else from orveil."""
