//! The tools that Warpcheck knows, with their pinned versions.

use crate::{Supply, Tool};

/// Every tool, in the order that `setup` and `doctor` list them.
pub const TOOLS: &[&Tool] = &[&NVRTC];

/// NVIDIA's run-time compiler.
pub const NVRTC: Tool = Tool {
    name: "NVRTC",
    purpose: "compiles kernels for the GPU",
    files: &["libnvrtc.so.13", "libnvrtc.so.12"],
    supply: Supply::Wheels {
        pins: &["nvidia-cuda-nvrtc==13.0.88"],
        file: "nvidia/cu13/lib/libnvrtc.so.13",
    },
};
