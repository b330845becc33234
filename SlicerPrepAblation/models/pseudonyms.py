"""How a card lists patients: it can tell whether it knows a name that it is given, and names no one."""

import functools
import hashlib
import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress

from SlicerPrepAblation.datasets.patients import patient_in
from SlicerPrepAblation.storage.files import digest

# A shorter name identifies no one, and would be found in the options.
MIN_TELLING_LENGTH = 4
_PSEUDONYM = re.compile(r"([0-9a-f]{8}):[0-9a-f]{16}")


def pseudonyms(patients: Iterable[str], seed: object) -> tuple[str, ...]:
    """Each as `salt:hash`, with a salt made from `seed`. Those that are pseudonyms already stay."""
    salt = digest(seed)[:8]
    return tuple(sorted({one if _PSEUDONYM.fullmatch(one) else _pseudonym(one.casefold(), salt) for one in patients}))


def plain_names(listed: Iterable[str]) -> list[str]:
    """Cards of release 0.1.0 list their patients by name."""
    return [one for one in listed if not _PSEUDONYM.fullmatch(one)]


def is_listed(patient: str, listed: Collection[str]) -> bool:
    salts = {found[1] for one in listed if (found := _PSEUDONYM.fullmatch(one))}
    names = {name.casefold() for one in plain_names(listed) for name in (one, patient_in(one))}
    return patient.casefold() in names or any(_pseudonym(patient.casefold(), salt) in listed for salt in salts)


def discreet_command(command: str, patients: Collection[str]) -> str:
    """A command line without folders, which are often named after patients, and without the patients' names."""
    with suppress(ValueError):  # Someone else's card may hold any text.
        command = shlex.join(re.sub(r"^(--[\w-]+=)?.*[/\\](?=.)", r"\1", word) for word in shlex.split(command))
    for patient in sorted((one for one in patients if len(one) >= MIN_TELLING_LENGTH), key=len, reverse=True):
        command = re.sub(re.escape(patient), "...", command, flags=re.IGNORECASE)
    return command


@functools.cache
def _pseudonym(patient: str, salt: str) -> str:
    """A slow hash, as hospital numbers are few enough to try in turn."""
    hashed = hashlib.scrypt(patient.encode(errors="replace"), salt=salt.encode(), n=2**12, r=8, p=1, dklen=8)
    return f"{salt}:{hashed.hex()}"
