"""Other people's models, behind the calls that `Networks` makes."""
