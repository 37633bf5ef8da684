"""The unsupported parts of CUDA, recognised by the names of their headers and functions."""

import re

UNSUPPORTED = {
    "cuBLAS": r"cublas",
    "cuRAND": r"curand",
    "cuFFT": r"cufft",
    "cuSPARSE": r"cusparse",
    "cuSOLVER": r"cusolver",
    "cuDNN": r"cudnn",
    "NCCL": r"nccl",
    "NPP": r"npp",
    "NVRTC": r"nvrtc",
    "CUDA's graphics interoperation": r"cuda(Graphics|GL|_gl_)",
    "CUDA graphs": r"cuda(Graph|Stream(Begin|End|Is|Get)Capture|StreamIsCapturing)",
    "textures and surfaces": r"cuda\w*(Texture|Surface|Array|ChannelDesc)",
    "several GPUs": r"cuda\w*Peer",
    "the CUDA driver API": r"cu[A-Z]",
}


def feature_of(name: str) -> str:
    """The unsupported feature that a header or function belongs to, or ""."""
    return next((feature for feature, start in UNSUPPORTED.items() if re.match(start, name)), "")
