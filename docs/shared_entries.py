"""For Griffe, which gives all the names of a docstring's entry the first one's type and default."""

import re

import griffe

_SHARED = re.compile(r"^(\w+(?:, \w+)+)\n((?:    .*(?:\n|$))+)", re.M)


class SplitSharedEntries(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = _SHARED.sub(_one_each, obj.docstring.value)


def _one_each(entry):
    return "".join(f"{name}\n{entry[2].rstrip()}\n" for name in entry[1].split(", "))
