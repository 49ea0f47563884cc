"""Calls to numerical libraries. Nothing here knows which program it serves."""
