"""Why a file is not read."""


class Refusal(ValueError):
    """A cause and its remedy, already worded for the user."""


class Damage(ValueError):
    """A part of a file that is out of range, or that disagrees with another part."""
