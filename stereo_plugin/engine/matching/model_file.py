"""Models on disk: safetensors, which hold numbers and text and cannot run code."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from ...paths import bundled
from ...protocol.messages import UserError
from .architecture import Architecture
from .census_sgm import CensusSgm
from .cnn_crf import CnnCrf
from .network import Network

FORMAT_VERSION = 2
_KEY = "stereo_dsm_model"
_SHIPPED = ("accurate", "fast")


class StoredModel(NamedTuple):
    model: Network
    record: dict[str, Any]  # how it was made


def model_path(name: str) -> Path | None:
    """The file behind a `--model` value; the classical baseline has none."""
    if name == "sgm":
        return None
    return bundled("resources", "models", f"{name}.safetensors") if name in _SHIPPED else Path(name)


def checksum(model: nn.Module) -> str:
    """Identifies the weights, and shows when a file has been damaged."""
    weights = (value.cpu().numpy().tobytes() for value in model.state_dict().values())
    return hashlib.sha256(b"".join(weights)).hexdigest()


def write_model(path: Path, model: Network, record: dict[str, Any]) -> None:
    header = {
        "version": model.architecture.version,
        "architecture": model.architecture.to_json(),
        "record": record,
        "checksum": checksum(model),
    }
    tensors = {name: value.cpu().contiguous() for name, value in model.state_dict().items()}
    path.write_bytes(save(tensors, {_KEY: json.dumps(header, sort_keys=True)}))


def read_model(name: str) -> StoredModel:
    path = model_path(name)
    if path is None:
        return StoredModel(CensusSgm(), {})
    if not path.is_file():
        raise UserError(
            "no_model",
            "There is no model {name}. Choose accurate, fast, sgm or a model file.",
            name=name,
        )
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if header["version"] > FORMAT_VERSION:
            raise UserError(
                "newer_model",
                "{path} was made by a newer Stereo DSM. Update the plugin.",
                path=path,
            )
        model = CnnCrf(Architecture.from_json(header["architecture"]))
        model.load_state_dict(tensors)
        if checksum(model) != header["checksum"]:
            raise ValueError("the weights have changed")
        return StoredModel(model, dict(header["record"]))
    except (SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            "bad_model",
            "{path} is damaged or is not a Stereo DSM model. Choose another, or learn it again.",
            path=path,
        ) from error
