"""From what was found in one camera to the moments that a reviewer should look at."""
