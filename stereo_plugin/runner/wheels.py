"""Which build of torch this machine needs, and how pip reaches it."""

import shutil
import subprocess  # nosec B404
import sys
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urlsplit

from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

TORCH_INDEX = "https://download.pytorch.org/whl/"

_FIRST_FOR_TRITON = 8.0  # compute capability
_FIRST_FOR_CUDA_13 = 10.0  # older cards take CUDA 12, which older drivers run too


@dataclass(frozen=True)
class TorchBuild:
    index: str | None  # None is pip's usual one
    megabytes: int  # a rough size, with the engine's other libraries
    extras: tuple[str, ...] = ()  # faster kernels that the engine can do without


def torch_build(system: str, capability: float | None) -> TorchBuild:
    """pip's usual torch has no CUDA on Windows, and gigabytes of it on Linux."""
    if capability is None or system == "darwin":
        return TorchBuild(TORCH_INDEX + "cpu" if system == "linux" else None, 350)
    index = TORCH_INDEX + ("cu130" if capability >= _FIRST_FOR_CUDA_13 else "cu126")
    wants_triton = system == "win32" and capability >= _FIRST_FOR_TRITON
    megabytes = 3000 if system == "win32" else 4000
    return TorchBuild(index, megabytes, ("triton-windows",) if wants_triton else ())


@cache
def this_machine() -> TorchBuild:
    return torch_build(sys.platform, _compute_capability())


def proxy_variables() -> dict[str, str]:
    """QGIS's proxy, for pip. In its environment, since anyone can read a command line."""
    manager = QgsNetworkAccessManager.instance()
    manager.setupDefaultProxyAndCache()
    proxy = manager.fallbackProxy()
    if not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    user, password = (quote(part, safe="") for part in (proxy.user(), proxy.password()))
    login = f"{user}:{password}@" if user else ""
    address = f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}"
    exempt = ",".join(urlsplit(url).hostname or url for url in manager.noProxyList() if url)
    return {"http_proxy": address, "https_proxy": address, "no_proxy": exempt}


def _compute_capability() -> float | None:
    """Of the best NVIDIA card; None without a working driver."""
    tool = shutil.which("nvidia-smi")
    if tool is None:
        return None
    try:
        answer = subprocess.check_output(  # nosec B603
            [tool, "--query-gpu=compute_cap", "--format=csv,noheader"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=10,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        return max(map(float, answer.split()))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
