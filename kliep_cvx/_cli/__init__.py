"""The ``kliep`` command."""
