"""Trained models as folders: saving, exporting, and starting a run from one."""
