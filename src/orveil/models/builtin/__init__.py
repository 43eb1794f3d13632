"""orveil's own network, which finds heads, faces, people and keypoints in one pass."""
