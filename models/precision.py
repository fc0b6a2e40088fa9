"""Which number formats a device computes in. Emulated, a narrow one is many times slower than float32."""

import torch


def native(device: torch.device, precision: str) -> bool:
    if precision == "float32":
        return True
    if device.type == "cuda":
        return precision == "float16" or bool(torch.cuda.is_bf16_supported(including_emulation=False))
    features = ("avx512_bf16", "amx_bf16") if precision == "bfloat16" else ("avx512_fp16", "amx_fp16")
    return any(torch.cpu.get_capabilities().get(name) for name in features)


def computing_in(device: torch.device, precision: str) -> torch.autocast:
    narrow = precision != "float32"
    return torch.autocast(device.type, getattr(torch, precision) if narrow else None, enabled=narrow)
