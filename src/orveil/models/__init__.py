"""The neural networks: their definitions, weights, runtimes and adapters."""
