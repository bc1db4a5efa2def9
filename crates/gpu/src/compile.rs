//! CUDA source to a cubin, through NVRTC.

use crate::nvrtc::Nvrtc;
use crate::{Arch, Error, Result, cache};

/// An option for [`compile`] that allows what only this very architecture has, as `sm_90a` does.
pub const SPECIFIC_FEATURES: &str = "a";

/// Compiles `source` to machine code, since a driver refuses PTX that is newer than itself.
///
/// Needs no card. The result is cached on disk by source, options, architecture and compiler.
pub fn compile(source: &str, arch: Arch, options: &[&str]) -> Result<Vec<u8>> {
    let (major, minor) = nvrtc_version()?;
    let (suffix, mut options): (Vec<_>, Vec<_>) =
        options.iter().map(|&option| option.to_owned()).partition(|it| it == SPECIFIC_FEATURES);
    options.push(format!("--gpu-architecture={arch}{}", suffix.concat()));
    let key = format!("{major}.{minor}\0{options:?}\0{source}");
    cache::get_or_make(&key, || {
        check_compiler_knows(arch).and_then(|()| Nvrtc::get()?.compile(source, &options))
    })
}

/// Whether NVRTC has code for an architecture, which it lacks for a card that is newer than itself.
pub fn check_compiler_knows(arch: Arch) -> Result<()> {
    let Nvrtc { version: (major, minor), architectures, .. } = Nvrtc::get()?;
    if architectures.contains(&(arch.0 as i32)) {
        return Ok(());
    }
    Err(Error::Unavailable(format!(
        "NVRTC {major}.{minor} does not know {arch}; name a newer CUDA toolkit in CUDA_HOME"
    )))
}

/// Whether NVRTC is installed. This is quick, and loads nothing.
pub fn check_compiler() -> Result<()> {
    Ok(toolchain::NVRTC.find().map(drop)?)
}

/// Loads NVRTC and returns its major and minor version.
pub fn nvrtc_version() -> Result<(i32, i32)> {
    Ok(Nvrtc::get()?.version)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, Launch};

    const DOUBLE: &str = r#"extern "C" __global__ void twice(int *a) { a[threadIdx.x] *= 2; }"#;

    #[test]
    fn compiles_without_a_card() {
        assert!(compile(DOUBLE, Arch::OLDEST, &[]).unwrap().starts_with(b"\x7fELF"));
    }

    #[test]
    fn a_failure_carries_the_log() {
        let error = compile("int x = nowhere;", Arch::OLDEST, &[]).unwrap_err();
        assert!(error.to_string().contains("nowhere"), "{error}");
    }

    #[test]
    fn a_kernel_runs() {
        let Some(device) = Device::for_test("a_kernel_runs") else { return };
        let kernel = device.build(DOUBLE, &[]).unwrap().kernel("twice").unwrap();
        let values = device.upload(&[1, 2, 3]).unwrap();
        // SAFETY: three threads touch three integers.
        unsafe { kernel.launch(Launch::linear(1, 3), &[&values.address().to_ne_bytes()]) }.unwrap();
        assert_eq!(values.read::<i32>(0, 3).unwrap(), [2, 4, 6]);
    }
}
