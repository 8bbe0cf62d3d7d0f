"""The secrets of a target file: which they are, and where they may not stand."""

import os
import re
from collections.abc import Iterator

from tiercheck.config.placeholders import fill, names_in, variables_in
from tiercheck.config.secret import Secret, mentions_a_secret, names_a_secret
from tiercheck.config.secret_search import GAP, SHORTEST_DISTINCT, secrets_in, secrets_in_arguments
from tiercheck.errors import UsageError
from tiercheck.targets.target_file.description import Description
from tiercheck.targets.target_file.validation import texts_of

# Each is one argument list. `[three_nodes]` continues that of the broker.
_ARGUMENT_LISTS = (
    ("command.run[", "container.entrypoint[", "container.command[", "three_nodes.arguments["),
    ("kafka.jvm_options[",),
    ("tiering.seal_command[",),
)
_STAND_IN = "tiercheckvariable"
_SHORTEST_UNNAMED = 8  # of a value that is taken for a secret only because of where it is kept
_ENTRY = re.compile(r"""^[ \t]*+["']?[\w.-]++["']?[ \t]*+[=:][ \t]*+["']?([^"'\s\0]++)""", re.M)

_OF_A_STORES_SECRETS = {
    *("s3.secret_key", "gcs.access_token"),
    *("azure.account_key", "azure.sas_token", "azure.connection_string"),
}


def secrets_of(described: Description) -> list[Secret]:
    """Those that the file holds or names, and those that its broker inherits from us."""
    found = [secret for where, text in texts_of(described) for secret in _secrets(where, text)]
    if described.command or described.kafka or described.tiering.seal_command:
        inherited = (secret for pair in os.environ.items() for secret in secrets_in(*pair))
        found += [secret for secret in inherited if len(secret.revealed) >= _SHORTEST_UNNAMED]
    return list(dict.fromkeys(found))


def refuse_secret_arguments(described: Description) -> None:
    """Raises `UsageError` for the first word of a command that holds a secret."""
    for keys in _ARGUMENT_LISTS:
        words = [pair for key in keys for pair in texts_of(described) if pair[0].startswith(key)]
        previous = ""
        for where, word in words:
            if (
                _OF_A_STORES_SECRETS.intersection(names_in(word))
                or any(_secrets("", word))
                or secrets_in_arguments([previous, _with_gaps(word)])
            ):
                raise UsageError(
                    f"{where} would put a secret into an argument list, which every user of this "
                    "host can read; pass it in the environment, in [properties] or in [files]"
                )
            previous = _with_gaps(word)


def _secrets(where: str, template: str) -> Iterator[Secret]:
    name, text = _name_at(where), _with_gaps(template)
    yield from secrets_in(name, text)
    if where.startswith("files.") and names_a_secret(name) and "LoginModule" not in text:
        yield from (Secret(v) for v in _ENTRY.findall(text) if len(v) >= _SHORTEST_UNNAMED)
    for variable, value in variables_in(template).items():
        yield from secrets_in(variable, value)
        # A quote or a space in the value may hide how far it goes, so a plain word stands in.
        around = secrets_in(name, text.replace(value, _STAND_IN)) if value else ()
        if len(value) >= SHORTEST_DISTINCT and Secret(_STAND_IN) in around:
            yield from secrets_in("secret key", value)


def _name_at(where: str) -> str:
    """The name that the user gave to a text. That of a mount is a path, and says nothing."""
    if where.startswith("files."):
        return f"{where} content" if mentions_a_secret(f"{where} content") else where
    return "" if where.startswith("container.mounts") else where


def _with_gaps(template: str) -> str:
    return fill(template, lambda name: GAP)
