"""The file of `--profile`."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from graphrift.errors import UsageError
from graphrift.loaders.pastes import unfenced
from graphrift.routes.profile import BadClaim, Profile, claimed
from graphrift.text import as_text

LARGEST = 1 << 20


@dataclass(frozen=True)
class ProfileFile:
    path: Path
    text: str
    profile: Profile

    @classmethod
    def read(cls, path: Path) -> "ProfileFile":
        try:
            with path.open("rb") as file:
                data = file.read(LARGEST + 1)
        except OSError as error:
            raise UsageError(f"cannot read the profile {path}: {error.strerror}") from error
        if len(data) > LARGEST:
            raise UsageError(f"{path} is larger than {LARGEST >> 20} MiB, and so is no profile")
        text = unfenced(as_text(data))
        try:
            return cls(path, text, claimed(tomllib.loads(text)))
        except tomllib.TOMLDecodeError as error:
            advice = "; put a regular expression in single quotes" if "\\" in str(error) else ""
            raise UsageError(f"{path} is not valid TOML: {error}{advice}") from error
        except RecursionError as error:
            raise UsageError(f"{path} is nested too deeply to be a profile") from error
        except BadClaim as error:
            raise cls(path, text, Profile()).mistake(error) from error

    def mistake(self, error: BadClaim) -> UsageError:
        """With the line of the word, or else of its key."""
        lines = list(enumerate(self.text.split("\n"), 1))
        key, word = re.escape(error.key), re.escape(str(error.word))
        first = next((n for n, line in lines if re.match(rf"""[\s\["']*{key}["'\s]*[=.\]]""", line)), 1)
        found = (
            n for n, line in lines[first - 1 :] if re.search(f"""["']{word}["']""", line.partition("#")[0])
        )
        return UsageError(f"{self.path}, line {next(found, first) if word else first}: {error}")
