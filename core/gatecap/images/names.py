"""What a name says about a file or folder that a walk should pass over. Case plays no part."""

import fnmatch
import glob
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path

from gatecap.files import absolute

PROGRAMS_FOLDERS = "other programs' libraries and caches"

_FOLDERS = {
    "bins": [
        *("#recycle", "$recycle.bin", ".dtrash", ".recycle", ".trash*", "@recycle", "@sharebin"),
        *("lost+found", "network trash folder", "recycler", "trashbox"),
    ],
    "snapshots": [
        *("#snapshot", ".snapshot*", ".stversions", ".zfs", "@gmt-*", "@recently-snapshot"),
        *("@sharesnap", "~snapshot", "backups.backupdb", "system volume information"),
    ],
    PROGRAMS_FOLDERS: [
        # Apple's
        *("*.aplibrary", "*.app", "*.fcpbundle", "*.imovielibrary", "*.migrated*library"),
        *("*.musiclibrary", "*.photolibrary", "*.photoslibrary", "*.theater", "*.tvlibrary"),
        *("__macosx", "iphoto library", "ipod photo cache", "photo booth library"),
        # Lightroom's and Capture One's
        *("*.lrcat-data", "*.lrdata", "*.lrlibrary", "*.cocatalog"),
        # A NAS's, a Sony camera's and programmers'
        *("@__thumb", "@eadir", "@tmp", "@transcode", "thmbnl", "node_modules", "site-packages"),
    ],
}
# Some of these hold a picture, so their content must not decide.
_FILES = {
    "thumbnails": "*.thm *.thumb *.thumbnail *.tbn *.tn *.cof *.cop *.cot *.lrprev thumbs.db",
    "backups and unfinished copies": "*_original *~ *.bak *.crdownload *.part *.partial *.tmp",
    "videos": "*.3gp *.avi *.lrv *.m2ts *.m4v *.mjpeg *.mkv *.mov *.mp4 *.mpg *.mts *.webm *.wmv",
    "archives, which must be unpacked first": (
        "*.7z *.arrow *.bz2 *.cbz *.gz *.parquet *.rar *.tar *.tfrecord *.tgz *.xz *.zip *.zst"
    ),
    "pictures in a format that is not read": (
        "*.dcm *.dds *.djvu *.eps *.exr *.fits *.hdr *.ico *.jxr *.pbm *.pcd *.pcx *.pgm *.ppm "
        "*.psb *.psd *.qoi *.sid *.svg *.tga *.xcf"
    ),
}


def folded(name: str) -> str:
    """macOS may store "é" as two characters where the user types one."""
    return unicodedata.normalize("NFC", name).casefold()


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)))


_FOLDER_KINDS = {kind: _any_of(globs) for kind, globs in _FOLDERS.items()}
_FILE_KINDS = {kind: _any_of(globs.split()) for kind, globs in _FILES.items()}


def _first_match(patterns: Mapping[str, re.Pattern[str]], text: str) -> str | None:
    text = folded(text)
    return next((key for key, pattern in patterns.items() if pattern.match(text)), None)


def kind_of_folder(name: str) -> str | None:
    return _first_match(_FOLDER_KINDS, name)


def kind_of_file(name: str) -> str | None:
    return _first_match(_FILE_KINDS, name)


def why_hidden(name: str) -> str:
    return "files that are only in iCloud" if name.endswith(".icloud") else "hidden files"


class Exclusion:
    """The user's globs. One with no slash is for a name, and any other for the end of a path."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._for_names: dict[str, re.Pattern[str]] = {}
        self._for_paths: dict[str, re.Pattern[str]] = {}
        for typed in globs:
            path = Path(typed)
            whole = path.is_absolute() or ".." in path.parts
            text = folded((absolute(path) if whole else path).as_posix())
            # "[2020] trip" is a name as well as a glob, and `**/` may stand for no folder.
            forms = {text, glob.escape(text), text.replace("**/", "")}
            if "/" in text:
                self._for_paths[typed] = _any_of(form if whole else f"*/{form}" for form in forms)
            else:
                self._for_names[typed] = _any_of(forms)

    def matching(self, path: Path) -> str | None:
        """The first glob that excludes `path`."""
        found = _first_match(self._for_names, path.name)
        if found is None and self._for_paths:
            return _first_match(self._for_paths, absolute(path).as_posix())
        return found
