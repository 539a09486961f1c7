"""Holding DSMs against reference points: scores, alignment, changes and the report."""
