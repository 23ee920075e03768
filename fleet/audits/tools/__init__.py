"""Audits in the team's own labelling tool: `audit frames` and `audit answers`."""
