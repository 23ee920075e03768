"""Telling people when devices need them: grouping, muting and delivery."""
