"""How a variant is declared and applied."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from tiercheck.wire.messages import Api, Message
from tiercheck_reference.api.context import Context
from tiercheck_reference.api.dispatch import ROUTES
from tiercheck_reference.patching import Replacement, replace_function

# Is given what to call whenever the patched code runs, and returns what undoes the patch.
Patch = Callable[[Callable[[], object]], Callable[[], None]]
Handler = Callable[[Context, Message], Awaitable[Message]]


@dataclass(frozen=True)
class Variant:
    """A named set of patches, with what a user would write about it in a target file."""

    name: str
    trait: str
    why_legal: str
    patches: Callable[[], Sequence[Patch]]  # new ones at each call, so none shares its state
    decides: frozenset[str]  # no two variants of a combination may decide the same
    target_tables: tuple[str, ...]  # in TOML
    shipped_file: str | None  # the target file that it stands in for

    def apply(self, on_call: Callable[[], object]) -> Callable[[], None]:
        """Patches the broker, and returns what undoes that.

        The first patch is the one that shows the trait, so only that one calls `on_call`.
        """
        undo = ExitStack()
        for position, each in enumerate(self.patches()):
            undo.callback(each(on_call if position == 0 else lambda: None))
        return undo.close


def variant(
    *, decides: Sequence[str] = (), tables: Sequence[str] = (), shipped_file: str | None = None
) -> Callable[[Callable[[], Sequence[Patch]]], Variant]:
    """The function returns the patches. Its docstring gives the trait, and then why it is legal."""

    def declare(patches: Callable[[], Sequence[Patch]]) -> Variant:
        trait, _, why_legal = (patches.__doc__ or "").partition("\n\n")
        return Variant(
            patches.__name__.replace("_", "-"),
            " ".join(trait.split()),
            " ".join(why_legal.split()),
            patches,
            frozenset(decides),
            tuple(tables),
            shipped_file,
        )

    return declare


def patch(owner: object, attribute: str, replacement: Replacement) -> Patch:
    """Replaces a function of a class or module, as a mutant does."""
    return partial(replace_function, owner, attribute, replacement)


def handling(api: Api, replacement: Replacement) -> Patch:
    """Replaces the handler of an API. The request may be shared, so it must not be changed."""

    def apply(on_call: Callable[[], object]) -> Callable[[], None]:
        route = ROUTES[api.key]

        def handle(context: Context, request: Message) -> Any:
            on_call()
            return replacement(route.handle, context, request)

        ROUTES[api.key] = route._replace(handle=handle)
        return lambda: ROUTES.update({api.key: route})

    return apply


def replying(api: Api, change: Callable[[Message], object]) -> Patch:
    """Changes each reply of an API in place."""

    async def handle(sound: Handler, context: Context, request: Message) -> Message:
        if (reply := await sound(context, request)) is not None:
            change(reply)
        return reply

    return handling(api, handle)


def serving(api: Api, *, oldest: int = 0, newest: int | None = None) -> Patch:
    """Narrows the versions of an API that the broker announces and serves."""

    def apply(on_call: Callable[[], object]) -> Callable[[], None]:
        undo = replying(api, lambda _: None)(on_call)
        route = ROUTES[api.key]
        ROUTES[api.key] = route._replace(
            min_version=max(route.min_version, oldest),
            max_version=route.max_version if newest is None else min(route.max_version, newest),
        )
        return undo

    return apply
