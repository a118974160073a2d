"""Read and check the launcher's settings, which it passes in environment variables."""

import os
import socket
from contextlib import suppress
from ipaddress import ip_address

from accelerate.utils import parse_flag_from_env

from hf_bert_repro.console import warn
from hf_bert_repro.errors import UserError

_UNSUPPORTED = {
    "ACCELERATE_USE_DEEPSPEED": "DeepSpeed",
    "ACCELERATE_USE_MEGATRON_LM": "Megatron-LM",
    "ACCELERATE_USE_PARALLELISM_CONFIG": "Tensor, context or hybrid parallelism (parallelism_config)",
}
_UNSUPPORTED_IN_FSDP = {
    "FSDP_OFFLOAD_PARAMS": "FSDP's offloading (fsdp_offload_params)",
    "FSDP_ACTIVATION_CHECKPOINTING": "FSDP's activation checkpointing (fsdp_activation_checkpointing)",
}


def asks_for_shards() -> bool:
    return parse_flag_from_env("ACCELERATE_USE_FSDP")


def check_engine() -> None:
    """Refuse unsupported launcher settings, which would otherwise be ignored or fail with an unrelated error."""
    flags = _UNSUPPORTED | (_UNSUPPORTED_IN_FSDP if asks_for_shards() else {})
    asked = [name for flag, name in flags.items() if parse_flag_from_env(flag)]
    if asks_for_shards() and os.environ.get("FSDP_VERSION") != "2":
        asked.insert(0, "FSDP1")
    if asked:
        raise UserError(
            f"{asked[0]} is not supported. Launch with recipes/accelerate/multi-gpu.yaml for DDP, "
            "or with recipes/accelerate/fsdp.yaml for FSDP2."
        )


def check_address() -> None:
    """Refuse a launch on several machines if the others cannot reach this one.

    gloo gives them the address that this machine's name resolves to, which is often 127.0.1.1.
    """
    env = os.environ
    if "GLOO_SOCKET_IFNAME" in env or env.get("LOCAL_WORLD_SIZE") in (None, env.get("WORLD_SIZE")):
        return
    if env.get("MASTER_ADDR", "localhost").startswith(("localhost", "127.", "::1")):
        return  # these launchers only pose as several machines
    with suppress(OSError):  # for a name with no address, gloo takes loopback too
        if not ip_address(socket.getaddrinfo(socket.gethostname(), None)[0][4][0]).is_loopback:
            return
    raise UserError(
        "This machine's name does not resolve to an address that the other machines can reach. "
        "Set GLOO_SOCKET_IFNAME to the network interface that joins them, such as eth0."
    )


def check_joined(launched: int, joined: int) -> None:
    if launched > 1 and joined != launched:
        raise UserError(
            f"WORLD_SIZE is {launched}, but this process found {joined} in its group, so each would train alone. "
            "Start them with torchrun or `accelerate launch --multi_gpu`, or unset WORLD_SIZE."
        )
    # `accelerate launch` sets an address whenever it is asked for several processes, even if it then starts one.
    if joined == 1 and "WORLD_SIZE" not in os.environ and {"MASTER_ADDR", "ACCELERATE_USE_CPU"} <= os.environ.keys():
        warn(
            "`accelerate launch` starts one process unless it is given --multi_gpu, whatever --num_processes says. "
            "For several CPU processes, use `torchrun --nproc-per-node N -m hf_bert_repro`."
        )
