"""Gives each outcome a short label for the report's tables, and a meaning for the key below them."""

from typing import NamedTuple

from litepick.records.selection import Reason


class Words(NamedTuple):
    label: str
    meaning: str


WORDS = {
    Reason.CHOSEN: Words("chosen", "the app tries it first"),
    Reason.FALLBACK: Words("fallback", "the app uses it when the steps before it fail"),
    Reason.WORTH_MEASURING: Words("worth measuring", "it may be faster, but nothing has timed it on this platform"),
    Reason.NOT_BUILT: Words("not built", "the file could not be made"),
    Reason.SKIPPED: Words("skipped", "the file does not apply to this model"),
    Reason.DUPLICATE: Words("duplicate", "another variant has the same bytes"),
    Reason.UNFIT: Words("runtime too old", "the app's runtime cannot use the file"),
    Reason.CANNOT_RUN: Words("cannot run", "the runtime cannot run the file this way"),
    Reason.INACCURATE: Words("wrong answers", "it failed the accuracy gate"),
    Reason.NOT_CHECKED: Words("not checked", "nothing could check its answers"),
    Reason.HALF_PRECISION: Words("fp16 overflows", "it computes in fp16, in which the model is not safe"),
    Reason.COVERAGE: Words("too few nodes", "it leaves too much of the model to the CPU"),
    Reason.EXPECTED_TO_FAIL: Words("would fail", "the delegate is predicted to accept nodes and then fail on them"),
    Reason.UNAVAILABLE: Words("unavailable", "the target or the app's runtime does not have it"),
    Reason.REFUSED: Words("refused", "it would not take the model"),
    Reason.UNPROVEN: Words("unproven", "the model ran, with no proof that this delegate took part"),
    Reason.FAILED: Words("failed", "loading or running gave an error"),
    Reason.CRASHED: Words("crashed", "it took the process down"),
    Reason.TIMED_OUT: Words("timed out", "it did not finish in time"),
    Reason.NOT_TRIED: Words("not tried", "it was dropped before it reached the target"),
    Reason.SOFTWARE_GPU: Words("software GPU", "it ran on an emulated GPU, whose speed means nothing"),
    Reason.DEVICE_SPECIFIC: Words("other phones", "its results on one kind of phone may not hold on others"),
    Reason.LOADER: Words("no loader", "the platform's loader cannot run it"),
    Reason.PRECISION: Words("precision", "the policy rules its precision out"),
    Reason.NATIVE_API: Words("needs C API", "only the C and C++ APIs can set its options"),
    Reason.DENIED: Words("denied", "the policy denies it"),
    Reason.NOT_IN_ORDER: Words("not listed", "the policy's order leaves it out"),
    Reason.OVER_BUDGET: Words("over budget", "it misses one of the policy's budgets"),
    Reason.SLOWER: Words("slower", "another candidate was faster"),
    Reason.TIE: Words("tie", "it was no faster, beyond the noise, than the one that ships"),
    Reason.NOT_EVERYWHERE: Words("mixed results", "it won on only some of the targets"),
    Reason.NOT_NEEDED: Words("not needed", "a less demanding candidate is good enough"),
    Reason.OTHER_FILE: Words("file not shipped", "the platform ships another file"),
    Reason.UNMEASURED: Words("not timed", "it would have to be timed to ship"),
    Reason.NO_CHAIN: Words("no chain", "nothing is wrong with it, but the platform has no chain"),
}
