"""The versioned JSON files of a work folder."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from orveil.core.errors import InputError
from orveil.core.files import written_whole
from orveil.core.records import Record

_Document = TypeVar("_Document", bound=Record)


def read(path: Path, kind: type[_Document]) -> _Document | None:
    """None if there is no such file. `kind` has the fields `format` and `version`."""
    name, newest = (kind.model_fields[field].default for field in ("format", "version"))
    try:
        content = json.loads(path.read_bytes())
        if content["format"] == name and content["version"] > newest:
            raise InputError(
                f"{path}: made by a newer orveil (version {content['version']} of this file). "
                "Upgrade orveil to open it."
            )
        return kind.model_validate(content)
    except FileNotFoundError:
        return None
    except ValidationError as error:
        fault = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    except (KeyError, TypeError) as error:
        raise _damaged(path, "no format and version number") from error
    except ValueError as error:
        raise _damaged(path, str(error)) from error


def write(path: Path, document: Record, indent: int | None = None) -> None:
    # Through `json`, which can hold a file name that is not valid Unicode.
    with written_whole(path) as file:
        file.write(json.dumps(document.model_dump(), indent=indent, default=str).encode())


def _damaged(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path}: damaged, or not orveil's ({reason}). Restore it, or choose another work folder."
    )
