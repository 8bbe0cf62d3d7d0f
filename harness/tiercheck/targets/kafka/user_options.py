"""The options that a user adds to Kafka's JVMs, such as an agent or a log level."""

import os
import shlex

from tiercheck.errors import UsageError

OPTIONS_VARIABLE = "TIERCHECK_KAFKA_OPTS"


def user_jvm_options() -> list[str]:
    """Returns the options in the variable, which is split as a shell would split it."""
    try:
        options = shlex.split(os.environ.get(OPTIONS_VARIABLE, ""))
    except ValueError as error:
        raise UsageError(f"{OPTIONS_VARIABLE} cannot be split into options: {error}") from None
    # The JVM would take any other word for its main class. It is not shown, as it may be a secret.
    for position, option in enumerate(options, start=1):
        if not option.startswith("-"):
            raise UsageError(
                f"word {position} of {OPTIONS_VARIABLE} is not an option of the JVM. Quote a path "
                "that has spaces, and join an option to its value, as in --add-opens=VALUE"
            )
    return options
