//! The tools that Warpcheck knows, with their pinned versions.

use crate::{Supply, Tool};

/// Every tool, in the order that `setup` and `doctor` list them.
pub const TOOLS: &[&Tool] = &[&NVRTC, &NVCC, &GXX, &CLANG, &Z3, &NVDISASM, &CUPTI, &JAVA];

/// NVIDIA's run-time compiler.
pub const NVRTC: Tool = Tool {
    name: "NVRTC",
    purpose: "compiles kernels for the GPU",
    files: &["libnvrtc.so.13", "libnvrtc.so.12"],
    supply: Supply::Wheels {
        pins: &["nvidia-cuda-nvrtc==13.0.88"],
        file: "nvidia/cu13/lib/libnvrtc.so.13",
    },
    for_cuda_12: Some(&Tool {
        name: "NVRTC 12",
        purpose: "",
        files: &["libnvrtc.so.12"],
        supply: Supply::Wheels {
            pins: &["nvidia-cuda-nvrtc-cu12==12.9.86"],
            file: "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
        },
        for_cuda_12: None,
    }),
};

/// NVIDIA's CUDA compiler, with the headers that whole programs include.
pub const NVCC: Tool = Tool {
    name: "nvcc",
    purpose: "compiles CUDA files to PTX",
    files: &["nvcc"],
    supply: Supply::Wheels {
        pins: &[
            "nvidia-cuda-nvcc==13.0.88",
            "nvidia-nvvm==13.0.88",
            "nvidia-cuda-crt==13.0.88",
            "nvidia-cuda-runtime==13.0.96",
            "nvidia-cuda-cccl==13.0.85",
            "nvidia-curand==10.4.0.35",
            "nvidia-cuda-profiler-api==13.0.85",
            "nvidia-nvtx==13.0.85",
        ],
        file: "nvidia/cu13/bin/nvcc",
    },
    for_cuda_12: None,
};

/// The host compiler, which nvcc runs as its preprocessor.
pub const GXX: Tool = Tool {
    name: "g++",
    purpose: "preprocesses CUDA files for nvcc",
    files: &["g++"],
    supply: Supply::System { packages: ["g++", "gcc-c++", "gcc"] },
    for_cuda_12: None,
};

/// LLVM's C compiler.
pub const CLANG: Tool = Tool {
    name: "clang",
    purpose: "compiles OpenCL files to PTX, and reads launches from CUDA host code",
    files: &["clang-22", "clang-21", "clang-20", "clang-19", "clang"],
    supply: Supply::System { packages: ["clang-22", "clang", "clang"] },
    for_cuda_12: None,
};

/// Microsoft's SMT solver.
pub const Z3: Tool = Tool {
    name: "Z3",
    purpose: "decides the questions that `verify` cannot settle by algebra",
    files: &["z3"],
    supply: Supply::Wheels { pins: &["z3-solver==5.5.0.0"], file: "bin/z3" },
    for_cuda_12: None,
};

/// NVIDIA's disassembler.
pub const NVDISASM: Tool = Tool {
    name: "nvdisasm",
    purpose: "checks the machine code of litmus tests",
    files: &["nvdisasm"],
    supply: Supply::Wheels {
        pins: &["nvidia-cuda-nvdisasm==13.2.86"],
        file: "nvidia/cu13/bin/nvdisasm",
    },
    for_cuda_12: None,
};

/// NVIDIA's interface for profilers.
pub const CUPTI: Tool = Tool {
    name: "CUPTI",
    purpose: "tells `record` of a program's launches",
    files: &["libcupti.so.13", "libcupti.so.12"],
    supply: Supply::Wheels {
        pins: &["nvidia-cuda-cupti==13.0.85"],
        file: "nvidia/cu13/lib/libcupti.so.13",
    },
    for_cuda_12: Some(&Tool {
        name: "CUPTI 12",
        purpose: "",
        files: &["libcupti.so.12"],
        supply: Supply::Wheels {
            pins: &["nvidia-cuda-cupti-cu12==12.9.79"],
            file: "nvidia/cuda_cupti/lib/libcupti.so.12",
        },
        for_cuda_12: None,
    }),
};

/// A JDK, of version 17 or later.
pub const JAVA: Tool = Tool {
    name: "Java",
    purpose: "supplies the JDK's classes when Java kernels are compiled",
    files: &["java"],
    supply: Supply::System {
        packages: ["default-jdk-headless", "java-21-openjdk-devel", "jdk-openjdk"],
    },
    for_cuda_12: None,
};
