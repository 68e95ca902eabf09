import torch


def low_precision(device: torch.device) -> torch.dtype:
    """For large products while learning. A processor without bfloat16 would emulate it slowly."""
    features = torch.cpu.get_capabilities()
    native = features.get("avx512_bf16") or features.get("amx_bf16")
    return torch.bfloat16 if device.type == "cpu" and native else torch.float32
