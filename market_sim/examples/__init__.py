"""Agents that bundled scenarios use, written to be read and copied."""
