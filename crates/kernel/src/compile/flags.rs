//! The flags of a build that change what a source means, and how each compiler spells them.

use std::path::{Path, PathBuf};

use report::{Diagnostic, Source};

/// What a flag does.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// It names macros, headers or folders. This is its usual spelling.
    List(&'static str),
    /// It names something for the preprocessor that nvcc has no flag for.
    Host(&'static str),
    Architecture,
    Standard,
    Language,
    HostCompiler,
    HostFlags,
    OptionsFile,
    Relocatable,
    /// nvcc takes it as it is.
    Nvcc,
    /// Its value must not be mistaken for a flag.
    Irrelevant,
}

/// The flags that take a value, with all their spellings.
const WITH_VALUE: [(&[&str], Meaning); 21] = [
    (&["-D", "--define-macro"], Meaning::List("-D")),
    (&["-U", "--undefine-macro"], Meaning::List("-U")),
    (&["-I", "--include-path", "--include-directory"], Meaning::List("-I")),
    (&["-isystem", "--system-include"], Meaning::List("-isystem")),
    (&["-include", "--pre-include", "--include"], Meaning::List("-include")),
    (&["-iquote"], Meaning::Host("-iquote")),
    (&["-idirafter"], Meaning::Host("-idirafter")),
    (&["-imacros"], Meaning::Host("-imacros")),
    (&["-isysroot"], Meaning::Host("-isysroot")),
    (&["--sysroot"], Meaning::Host("--sysroot=")),
    (&["-arch", "--gpu-architecture", "-gencode", "--generate-code"], Meaning::Architecture),
    (&["--cuda-gpu-arch", "--offload-arch"], Meaning::Architecture),
    (&["-std", "--std"], Meaning::Standard),
    (&["-x", "--x", "--language"], Meaning::Language),
    (&["-ccbin", "--compiler-bindir"], Meaning::HostCompiler),
    (&["-Xcompiler", "--compiler-options", "-Xpreprocessor"], Meaning::HostFlags),
    (&["-optf", "--options-file"], Meaning::OptionsFile),
    (&["-rdc", "--relocatable-device-code"], Meaning::Relocatable),
    (&["-default-stream", "--default-stream", "-ftz", "--ftz", "-fmad", "--fmad"], Meaning::Nvcc),
    (&["-prec-div", "--prec-div", "-prec-sqrt", "--prec-sqrt"], Meaning::Nvcc),
    (
        &["-stdlib", "-code", "--gpu-code", "-o", "-Xptxas", "-Xcudafe", "-Xlinker", "-Xnvlink"],
        Meaning::Irrelevant,
    ),
];

/// The flags whose value may follow with nothing between.
const ATTACHED: [&str; 9] =
    ["-D", "-U", "-I", "-x", "-isystem", "-iquote", "-idirafter", "-imacros", "-isysroot"];

/// How nvcc's own switches start, after their dashes.
const NVCC_SWITCHES: [&str; 6] = [
    "expt-",
    "extended-lambda",
    "use_fast_math",
    "allow-unsupported-compiler",
    "extensible-whole-program",
    "ewp",
];

/// How the host compiler's switches start that define macros or change types. It preprocesses
/// device code too.
const HOST_SWITCHES: [&str; 19] = [
    "-fopenmp",
    "-pthread",
    "-funsigned-char",
    "-fsigned-char",
    "-fshort-enums",
    "-fshort-wchar",
    "-fpermissive",
    "-fexceptions",
    "-fno-exceptions",
    "-frtti",
    "-fno-rtti",
    "-fchar8_t",
    "-nostdinc",
    "-march=",
    "-mcpu=",
    "-mavx",
    "-msse",
    "-mfma",
    "-mf16c",
];

/// A command's flags, whichever compiler they were written for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Flags {
    /// Each macro, header and folder, after the flag that names it.
    named: Vec<(&'static str, String)>,
    /// Those that only the host compiler knows.
    host: Vec<String>,
    /// Those that only nvcc knows.
    nvcc: Vec<String>,
    /// The user's own, which are not known here.
    others: Vec<String>,
    standard: Option<String>,
    relocatable: bool,
    debug: bool,
    pub host_compiler: Option<PathBuf>,
    /// The values of the flags that name architectures.
    pub architectures: Vec<String>,
    /// What `-x` says.
    pub language: Option<String>,
}

/// Where some flags are from.
#[derive(Clone, Copy)]
pub(super) struct Origin<'o> {
    /// The folder that their paths start from.
    pub folder: &'o Path,
    /// Whether they are for nvcc, which splits values at commas.
    pub for_nvcc: bool,
    /// Whether the user passed them to us, so that none may be left out.
    pub explicit: bool,
}

/// The items of one of nvcc's lists. A backslash or double quotes protect a comma.
fn items(list: &str) -> Vec<String> {
    let (mut items, mut item, mut quoted) = (Vec::new(), String::new(), false);
    for c in list.chars() {
        quoted ^= c == '"';
        match c {
            ',' if item.ends_with('\\') => item.replace_range(item.len() - 1.., ","),
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(c),
        }
    }
    items.push(item);
    items
}

/// The reverse of [`items`], for one item.
fn escaped(item: &str) -> String {
    let parts = item.split('"').enumerate();
    let escape =
        |(at, part): (usize, &str)| part.replace(',', if at % 2 == 0 { "\\," } else { "," });
    parts.map(escape).collect::<Vec<_>>().join("\"")
}

/// The meaning and the value of a flag that has one.
fn with_value(word: &str, rest: &mut impl Iterator<Item = String>) -> Option<(Meaning, String)> {
    let meaning =
        |name: &str| WITH_VALUE.iter().find(|entry| entry.0.contains(&name)).map(|entry| entry.1);
    if let Some(meaning) = meaning(word) {
        return Some((meaning, rest.next()?));
    }
    let attached = ATTACHED.iter().filter_map(|&name| Some((name, word.strip_prefix(name)?)));
    let file = word.strip_prefix('@').map(|file| ("-optf", file));
    let mut splits = word.split_once('=').into_iter().chain(attached).chain(file);
    splits.find_map(|(name, value)| Some((meaning(name)?, value.to_owned())))
}

impl Flags {
    /// Adds the flags among some words.
    pub fn read(&mut self, words: Vec<String>, origin: Origin<'_>) -> Result<(), Diagnostic> {
        self.read_nested(words, origin, 0)
    }

    fn read_nested(
        &mut self,
        words: Vec<String>,
        origin: Origin<'_>,
        depth: u32,
    ) -> Result<(), Diagnostic> {
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let Some((meaning, value)) = with_value(&word, &mut words) else {
                self.switch(word, origin);
                continue;
            };
            let list = if origin.for_nvcc { items(&value) } else { vec![value.clone()] };
            match meaning {
                Meaning::List(flag) => {
                    self.named.extend(list.into_iter().map(|value| (flag, value)))
                }
                Meaning::Host(flag) => self.host.push(format!("{flag}{value}")),
                Meaning::Architecture => self.architectures.push(value),
                Meaning::Standard => self.standard = Some(value),
                Meaning::Language => self.language = Some(value),
                // A database may come from a machine that has other compilers.
                Meaning::HostCompiler => self.host_compiler = program(&value, origin),
                Meaning::Relocatable => self.relocatable = value == "true",
                Meaning::Nvcc => {
                    self.nvcc.push(format!("{}={value}", word.split('=').next().unwrap_or(&word)))
                }
                Meaning::Irrelevant => {}
                Meaning::HostFlags => {
                    let words =
                        list.iter().filter_map(|text| shlex::split(text)).flatten().collect();
                    let inner = Origin { for_nvcc: false, ..origin };
                    let known = self.others.len();
                    self.read_nested(words, inner, depth)?;
                    self.host.extend(self.others.drain(known..));
                }
                Meaning::OptionsFile if depth == 16 => {
                    return Err(Diagnostic::error(format!(
                        "the flags in {value} include themselves"
                    )));
                }
                Meaning::OptionsFile => {
                    for file in list {
                        let source = Source::read(&origin.folder.join(&file))?;
                        let words = shlex::split(source.text()).ok_or_else(|| {
                            Diagnostic::error(format!("a quotation in {file} does not end"))
                        })?;
                        self.read_nested(words, origin, depth + 1)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn switch(&mut self, word: String, origin: Origin<'_>) {
        let starts = |text: &str, list: &[&str]| list.iter().any(|start| text.starts_with(start));
        match &*word {
            "-dc" | "--device-c" | "-fgpu-rdc" | "-fcuda-rdc" => self.relocatable = true,
            "-dw" | "--device-w" | "-fno-gpu-rdc" => self.relocatable = false,
            "-G" | "--device-debug" => self.debug = true,
            _ if word.starts_with("-Wp,") => {
                let words = word.split(',').skip(1).map(str::to_owned).collect();
                _ = self.read(words, Origin { for_nvcc: false, explicit: false, ..origin });
            }
            _ if word.starts_with('-') && starts(word.trim_start_matches('-'), &NVCC_SWITCHES) => {
                self.nvcc.push(word)
            }
            _ if starts(&word, &HOST_SWITCHES) => self.host.push(word),
            _ if origin.explicit || word.starts_with("-cl-") => self.others.push(word),
            _ => {}
        }
    }

    /// Adds a flag such as `-D` or `-I`, with its value.
    pub fn push(&mut self, flag: &'static str, value: impl Into<String>) {
        self.named.push((flag, value.into()));
    }

    /// Has a folder searched for headers before all others.
    pub fn search_first(&mut self, folder: &Path) {
        self.host.insert(0, format!("-iquote{}", folder.display()));
    }

    /// Whether the user passed a flag that starts so.
    pub fn has(&self, start: &str) -> bool {
        self.others.iter().any(|flag| flag.starts_with(start))
    }

    /// The values of one of the flags `-D`, `-U`, `-I`, `-isystem` and `-include`.
    pub fn values(&self, flag: &str) -> impl Iterator<Item = &str> {
        self.named.iter().filter(move |entry| entry.0 == flag).map(|entry| &*entry.1)
    }

    /// The folders that are searched for headers.
    pub fn header_folders(&self) -> impl Iterator<Item = &str> {
        let host =
            |flag: &'static str| self.host.iter().filter_map(move |word| word.strip_prefix(flag));
        host("-iquote")
            .chain(self.values("-I"))
            .chain(self.values("-isystem"))
            .chain(host("-idirafter"))
    }

    /// The C++ standard as nvcc spells it. It has no GNU dialects, and nothing after C++20.
    pub fn standard(&self) -> Option<&'static str> {
        Some(match self.standard.as_ref()?.split_once("++")?.1 {
            "98" | "03" => "c++03",
            "0x" | "11" => "c++11",
            "1y" | "14" => "c++14",
            "1z" | "17" => "c++17",
            _ => "c++20",
        })
    }

    /// The switches for a compiler that reads preprocessed host code.
    pub fn host_switches(&self) -> impl Iterator<Item = &String> {
        self.host.iter().filter(|flag| HOST_SWITCHES.iter().any(|start| flag.starts_with(start)))
    }

    pub fn for_nvcc(&self) -> Vec<String> {
        let named =
            self.named.iter().flat_map(|(flag, value)| [(*flag).to_owned(), escaped(value)]);
        let mut words: Vec<String> = named.chain(self.nvcc.iter().cloned()).collect();
        // We compile with `-G` only to keep the optimiser away, so the source must not see it.
        let undebugged = (!self.debug).then(|| "-U__CUDACC_DEBUG__".to_owned());
        for flag in self.host.iter().chain(&undebugged) {
            // nvcc hands these to a shell as they are.
            words.push(format!("-Xcompiler={}", escaped(&flag.replace(' ', "\\\\ "))));
        }
        words.extend(self.standard().map(|standard| format!("-std={standard}")));
        words.extend(self.relocatable.then(|| "-rdc=true".to_owned()));
        words.extend(self.others.iter().cloned());
        words
    }

    pub fn for_clang(&self, cuda: bool) -> Vec<String> {
        let named = self.named.iter().flat_map(|(flag, value)| [(*flag).to_owned(), value.clone()]);
        let for_device = |flag: &&String| !flag.starts_with("-m") && *flag != "-fopenmp";
        let mut words: Vec<String> =
            named.chain(self.host.iter().filter(for_device).cloned()).collect();
        words.extend(self.standard.as_ref().map(|standard| format!("-std={standard}")));
        words.extend((cuda && self.relocatable).then(|| "-fgpu-rdc".to_owned()));
        words.extend(self.others.iter().cloned());
        words
    }
}

/// The compiler or its folder that `-ccbin` names, unless this machine lacks it.
fn program(name: &str, origin: Origin<'_>) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path).filter(|_| !name.contains('/'));
    let mut places = on_path.chain([origin.folder.to_owned()]).map(|folder| folder.join(name));
    let found = places.find(|path| path.exists()).and_then(|path| std::path::absolute(path).ok());
    found.or(origin.explicit.then(|| name.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(command: &str, for_nvcc: bool) -> Flags {
        let (mut flags, folder) = (Flags::default(), Path::new("/"));
        let origin = Origin { folder, for_nvcc, explicit: false };
        flags.read(shlex::split(command).unwrap(), origin).unwrap();
        flags
    }

    #[test]
    fn every_spelling_of_a_flag_means_the_same() {
        let families: [&[&str]; 7] = [
            &["-x cu", "-x=cu", "--x cu", "--x=cu", "-xcu"],
            &["-dc", "--device-c", "-rdc true", "-rdc=true", "--relocatable-device-code true"],
            &["-iquote q", "-iquoteq", "-Xcompiler -iquote,q", "-Xcompiler='-iquote q'"],
            &["-DA=1,B", "-D A=1 --define-macro=B", "-Xcompiler -DA=1,-DB", "-Wp,-DA=1,-DB"],
            &["-ccbin sh", "-ccbin=sh", "--compiler-bindir sh"],
            &["-G", "--device-debug"],
            &["--ftz true", "--ftz=true"],
        ];
        for family in families {
            assert_ne!(read(family[0], true), Flags::default(), "{family:?}");
            assert!(
                family.iter().all(|member| read(member, true) == read(family[0], true)),
                "{family:?}"
            );
        }
        let ignored = "-O3 -stdlib=libc++ -ccbin /no/such/g++ -Xptxas -DX -o -Dout -c a.cu";
        assert_eq!(read(ignored, true), Flags::default());
    }

    #[test]
    fn commas_keep_the_meaning_that_their_compiler_gives_them() {
        let values = |flags: Flags| flags.values("-D").map(str::to_owned).collect::<Vec<_>>();
        assert_eq!(values(read("-DA=1,2", false)), ["A=1,2"]);
        assert_eq!(values(read(r#"'-DA=1\,2,B="x,y"'"#, true)), ["A=1,2", "B=\"x,y\""]);
        assert_eq!(read("-DA=1,2", false).for_nvcc()[..2], ["-D", "A=1\\,2"]);
    }
}
