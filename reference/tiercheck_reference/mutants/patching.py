"""How a mutant is declared and applied."""

from collections.abc import Callable
from dataclasses import dataclass

from tiercheck_reference.log.recovery import losses
from tiercheck_reference.patching import Replacement as Replacement
from tiercheck_reference.patching import replace_function


@dataclass(frozen=True)
class Mutant:
    name: str
    description: str
    breaks: tuple[str, ...]
    owner: object  # a class or a module
    attribute: str
    replacement: Replacement

    def apply(self, on_call: Callable[[], object]) -> Callable[[], None]:
        """Patches the one function, and returns what undoes that."""
        restore = replace_function(self.owner, self.attribute, self.replacement, on_call)

        def undo() -> None:
            restore()
            vars(losses)["check_nothing_is_lost"] = guard

        # A mutant that has lost data must start again, so that a check can see the loss.
        guard = losses.check_nothing_is_lost
        vars(losses)["check_nothing_is_lost"] = lambda *_: None
        return undo


def mutant(owner: object, attribute: str, *, breaks: str) -> Callable[[Replacement], Mutant]:
    """The function's name and docstring become the mutant's. `breaks` is comma-separated."""

    def declare(replacement: Replacement) -> Mutant:
        name = replacement.__name__.replace("_", "-")
        description = " ".join((replacement.__doc__ or "").split())
        return Mutant(name, description, tuple(breaks.split(",")), owner, attribute, replacement)

    return declare
