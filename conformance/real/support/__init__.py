"""Shared helpers for the checks against real programs."""
