"""Carrying out the rules' decisions against the store and the models, for every front end."""
