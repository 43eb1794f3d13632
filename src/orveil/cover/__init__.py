"""From poses and heads to regions, and from regions to pixels."""
