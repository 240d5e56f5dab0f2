"""The heap is an input too: what fresh memory holds while a case runs."""

import zlib

import numpy as np

from graphrift.cases.case import Case

# As floats these are huge and of either sign, so that neither a maximum nor a minimum hides them.
LOUD = (0x7F, 0xFE)
ZERO = 0x00
FILLS = (*LOUD, ZERO)


def fill_for(case: Case) -> int:
    """A byte under which an unwritten output is wrong. It follows from the case, so a replay has it too.

    Zeros would pass for a sum that was never initialized, but any other byte reads as true.
    """
    count = len(case.output_names())
    outputs = [np.asarray(output) for row in case.expected() for output in row[:count] if output is not None]
    truths = [output for output in outputs if output.dtype == bool and output.size]
    if 2 * sum(bool(output.all()) for output in truths) > len(truths):
        return ZERO
    return LOUD[zlib.crc32(repr([output.shape for output in outputs]).encode()) % len(LOUD)]
