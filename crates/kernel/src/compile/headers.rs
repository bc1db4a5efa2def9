//! Puts the headers that Warpcheck ships where a compiler can read them.

use std::path::PathBuf;
use std::{fs, io};

pub const FILES: [(&str, &str); 6] = [
    ("warpcheck.h", include_str!("../../include/warpcheck.h")),
    ("legacy.h", include_str!("../../include/legacy.h")),
    // GPUVerify left these types for its users to define.
    ("size.h", "#define size_t own_size_t\n#define clock_t own_clock_t\n#define uchar own_uchar\n"),
    (
        "arch.h",
        "#ifdef __CUDA_ARCH__\n#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ __WARPCHECK_ARCHITECTURE__\n#endif\n\
         #undef __CUDA_ARCH_LIST__\n#define __CUDA_ARCH_LIST__ __WARPCHECK_ARCHITECTURE__\n",
    ),
    ("random.h", "#include <curand_kernel.h>\n"),
    ("groups.h", "#include <cooperative_groups.h>\n#define synchronize(group) (group).sync()\n"),
];

/// Whether a source makes a claim or an assumption with `warpcheck.h`'s macros.
pub fn is_annotated(text: &str) -> bool {
    let is_claim = |word: &str| {
        ["requires", "assume", "assert", "ensures", "invariant"]
            .iter()
            .any(|mark| word.contains(mark))
            && [' ', '('].iter().any(|next| FILES[0].1.contains(&format!("#define {word}{next}")))
    };
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| word.starts_with("__")).any(is_claim)
}

/// A private folder with the headers, removed on drop.
pub struct Headers(tempfile::TempDir);

impl Headers {
    /// The path of a header. All but `warpcheck.h` are kept off the include path.
    pub fn path(&self, name: &str) -> PathBuf {
        let public = matches!(name, "" | "warpcheck.h");
        self.0.path().join(if public { "public" } else { "" }).join(name)
    }
}

pub fn unpack() -> io::Result<Headers> {
    let headers = Headers(tempfile::Builder::new().prefix(super::TEMPORARY).tempdir()?);
    fs::create_dir(headers.path(""))?;
    FILES.iter().try_for_each(|(name, text)| fs::write(headers.path(name), text))?;
    Ok(headers)
}
