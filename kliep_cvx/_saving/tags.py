"""Where one of several classes may stand, a stable tag in the record says which."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .archive import Tree
from .errors import Refusal
from .reading import Record


class Kind(NamedTuple):
    """A class, and how it becomes a record and back."""

    holder: type
    write: Callable[[Any], Tree]
    read: Callable[..., Any]  # takes the record, and what it must agree with


Tags = dict[str, Kind]


def write_tagged(tags: Tags, value: Any) -> Tree:
    tag = tag_of(tags, value)
    return {"tag": tag, **tags[tag].write(value)}


def read_tagged(tags: Tags, record: Record, *context: Any) -> Any:
    return kind_of(tags, record.text("tag")).read(record, *context)


def tag_of(tags: Tags, value: Any) -> str:
    for tag, kind in tags.items():
        if type(value) is kind.holder:  # a subclass may hold more than its parent's record
            return tag
    raise Refusal(f"the saved format has no record for its {type(value).__name__}.")


def kind_of(tags: Tags, tag: str) -> Kind:
    if tag not in tags:
        raise unknown_part(tag)
    return tags[tag]


def unknown_part(name: str) -> Refusal:
    return Refusal(
        f"this release does not know its part {name!r}, so it is from a newer release, or "
        "damaged. Upgrade kliep_cvx, or save it again."
    )
