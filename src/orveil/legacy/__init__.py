"""What only work folders of versions 1 and 2, and sites of version 1, need.

Do not improve it: an old folder must render the covers that its reviewer saw.
"""
