"""What the woven broker calls in place of each mutable expression. It is copied into that broker.

Its flags lie in a mapped file, one byte for each mutation. So every broker process of a run shares
them with the harness, and a kill loses none.
"""

import mmap
import operator
import os
from pathlib import Path

FLAGS_VARIABLE = "TIERCHECK_MUTATION_FLAGS"
MAX_MUTATIONS = 4096

# Where each kind of flag begins. A mutation differs when it would change a value or drop a call,
# whether or not it is switched on.
_IS_ON, _WAS_REACHED, _HAS_DIFFERED = (MAX_MUTATIONS * index for index in range(3))
_FLAG_BYTES = 3 * MAX_MUTATIONS
_ORDERINGS = {"Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge}

_flags = bytearray(_FLAG_BYTES)


def create_flags(path, switched_on):
    """Writes the file for one run."""
    flags = bytearray(_FLAG_BYTES)
    for number in switched_on:
        flags[_IS_ON + number] = 1
    Path(path).write_bytes(flags)


def take_flags(path):
    """Returns the mutations that were reached and those that differed, and forgets both."""
    with _mapped(path) as flags:
        found = [
            {number for number, flag in enumerate(flags[start : start + MAX_MUTATIONS]) if flag}
            for start in (_WAS_REACHED, _HAS_DIFFERED)
        ]
        flags[_WAS_REACHED:] = bytes(_FLAG_BYTES - _WAS_REACHED)
    return found


def attach(path):
    """Makes this process, and the brokers that it starts, go by that file."""
    global _flags
    _flags = _mapped(path)
    os.environ[FLAGS_VARIABLE] = str(path)


def is_on(number):
    """For a mutation that differs each time that it is reached."""
    _flags[_WAS_REACHED + number] = _flags[_HAS_DIFFERED + number] = 1
    return _flags[_IS_ON + number] == 1


def ordered(number, ordering, left, right):
    """A strict comparison and its inclusive twin differ only for equal operands."""
    _flags[_WAS_REACHED + number] = 1
    return _ORDERINGS[ordering](left, right) != (left == right and is_on(number))


def _mapped(path):
    with Path(path).open("r+b") as file:
        return mmap.mmap(file.fileno(), _FLAG_BYTES)


if FLAGS_VARIABLE in os.environ:
    attach(os.environ[FLAGS_VARIABLE])
