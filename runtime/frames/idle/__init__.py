"""Telling the frames that count from those of an empty scene."""
