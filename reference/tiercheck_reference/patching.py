"""Replaces one function of the broker from outside, for mutants and variants alike."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

_PACKAGE = "tiercheck_reference."

# Is given the sound function, and then that function's own arguments.
Replacement = Callable[..., Any]


def replace_function(
    owner: object, attribute: str, replacement: Replacement, on_call: Callable[[], object]
) -> Callable[[], None]:
    """Patches a function, method or property of a class or module. Returns what undoes that."""
    original = vars(owner)[attribute]
    sound = original.fget if isinstance(original, property) else original
    assert sound is not None

    @wraps(sound)
    def replaced(*arguments: Any, **keywords: Any) -> Any:
        on_call()
        return replacement(sound, *arguments, **keywords)

    # Modules that imported the function by name hold references of their own.
    modules = [module for name, module in sys.modules.items() if name.startswith(_PACKAGE)]
    holders = [holder for holder in (owner, *modules) if vars(holder).get(attribute) is original]

    def install(function: object) -> None:
        for holder in holders:
            setattr(holder, attribute, function)

    install(property(replaced) if isinstance(original, property) else replaced)
    return lambda: install(original)
