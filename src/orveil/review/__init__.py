"""Human review: the browser page, its server, and the exchange with CVAT and other tools."""
