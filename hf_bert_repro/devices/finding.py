"""Find the device that the user named, or say why it cannot be used."""

import torch
from accelerate.utils import is_torch_xla_available

from hf_bert_repro.errors import UserError


def find_device(name: str) -> torch.device:
    """Return the device of this name, if this machine and this build of torch have it."""
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if device.type == "xla":
        if not is_torch_xla_available():
            raise UserError("--device xla needs torch_xla. Install it, and leave USE_TORCH_XLA unset.")
        return device
    backend = getattr(torch, device.type)
    count = backend.device_count() if backend.is_available() else 0
    if not count:
        raise UserError(
            f"--device {name}: torch {torch.__version__} finds no {device.type.upper()} device here. "
            "Install a build of torch for your hardware, or pass --device cpu."
        )
    if (device.index or 0) >= count:
        raise UserError(f"--device {name}: the devices here are numbered from 0 to {count - 1}.")
    return torch.device(device.type, device.index or 0)


def check_kernels(device: torch.device) -> None:
    """Refuse an NVIDIA GPU that is too old for this build of torch, which would fail at its first operation."""
    major, minor = torch.cuda.get_device_capability(device)
    # The names are like sm_75, sm_90a and compute_120. ROCm's, such as gfx942, say nothing about this.
    names = [name for name in torch.cuda.get_arch_list() if name.startswith(("sm_", "compute_"))]
    oldest = min((int(name.partition("_")[2].rstrip("af")) for name in names), default=0)
    if 10 * major + minor < oldest:
        raise UserError(
            f"This build of torch has no kernels for {torch.cuda.get_device_name(device)}: it needs compute capability "
            f"{oldest / 10:.1f}, and the card has {major}.{minor}. Install a build for an older CUDA from pytorch.org, "
            "or pass --device cpu."
        )
