"""Install a real Triton without Docker, from NVIDIA's PyTriton wheel, into the cache folder."""

import hashlib
import json
import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import onnxruntime
from filelock import FileLock

from gatecap import SetupError
from gatecap.files import cache_folder, write_text
from gatecap_serving.ops import logs

_SERVER = "nvidia-pytriton==0.7.0"  # holds tritonserver 2.51.0
_RUNTIME = (
    # With NumPy 2 this server silently returns empty outputs, hence an environment of its own.
    "numpy==1.26.4",
    # The library's own version where possible, so that both compute the same numbers.
    f"onnxruntime<={onnxruntime.__version__}",
)
_PYTHONS = ("3.11", "3.12")
_ONNX_BACKEND = Path(__file__).with_name("onnx_model.py")
_FORMAT_VERSION = 1
_OTHER_WAY = (
    "Run NVIDIA's Triton container and pass --triton HOST:PORT, or leave out --start-triton."
)
_DESCRIBE_PYTHON = """import json, sysconfig
print(json.dumps(sysconfig.get_config_vars("py_version_short", "LIBDIR")))"""


@dataclass(frozen=True)
class Installation:
    folder: Path
    python_version: str
    python_libraries: str

    @property
    def packages(self) -> Path:
        return self.folder / "lib" / f"python{self.python_version}" / "site-packages"

    @property
    def server(self) -> Path:
        return self.packages / "pytriton" / "tritonserver"

    @property
    def backends(self) -> Path:
        return self.folder / "backends"


def install() -> Installation:
    """Install Triton unless it is there, and only once if several processes ask together."""
    if sys.platform != "linux":
        raise SetupError(f"Triton runs on Linux only, not {platform.system()}. {_OTHER_WAY}")
    python = _find_python()
    recipe = repr((_FORMAT_VERSION, _SERVER, _RUNTIME, str(python)))
    folder = cache_folder("triton").resolve() / hashlib.sha256(recipe.encode()).hexdigest()[:16]
    receipt = folder / "installed.json"
    with FileLock(folder.with_suffix(".lock")):
        # An environment cannot be moved into place, so its last file marks it as whole.
        if not receipt.exists():
            built = _build(python, folder)
            write_text(receipt, json.dumps([built.python_version, built.python_libraries]))
        installation = Installation(folder, *json.loads(receipt.read_bytes()))
        write_text(installation.backends / "onnxruntime" / "model.py", _ONNX_BACKEND.read_text())
    return installation


def _find_python() -> Path:
    if "{}.{}".format(*sys.version_info) in _PYTHONS:
        return Path(sys.executable).resolve()
    for version in _PYTHONS:
        if found := shutil.which(f"python{version}"):
            return Path(found).resolve()
    raise SetupError(
        f"--start-triton needs Python {' or '.join(_PYTHONS)} on PATH, for Triton's own use. "
        + _OTHER_WAY
    )


def _build(python: Path, folder: Path) -> Installation:
    logs.event("installing Triton (first use only)", folder=str(folder))
    version, libraries = json.loads(_run(python, "-c", _DESCRIBE_PYTHON))
    built = Installation(folder, version, libraries)
    _run(python, "-m", "venv", "--clear", folder)
    pip = (folder / "bin" / "python", "-m", "pip", "install", "--no-compile", "--only-binary=:all:")
    _run(*pip, *_RUNTIME)
    _run(*pip, "--no-deps", _SERVER)

    for name in ("python", "onnxruntime"):
        (built.backends / name).mkdir(parents=True)
    for file in (  # copied, because the server does not follow links here
        built.server / "backends" / "python" / "libtriton_python.so",
        built.server / "backends" / "python" / "triton_python_backend_utils.py",
        built.server / "python_backend_stubs" / version / "triton_python_backend_stub",
    ):
        shutil.copy(file, built.backends / "python")
    return built


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        cause = " ".join((done.stderr or done.stdout).strip().splitlines()[-2:])
        raise SetupError(
            f"cannot install Triton: {cause}\nWith no network, copy the wheels of "
            f"{', '.join((_SERVER, *_RUNTIME))} and their needs to a folder, and set "
            "PIP_NO_INDEX=1 PIP_FIND_LINKS=FOLDER."
        )
    return done.stdout
