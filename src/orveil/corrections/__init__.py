"""What reviewers change, kept apart from what the models found."""
