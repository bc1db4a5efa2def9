//! Reads the machine code of a harness back, through nvdisasm.

use std::collections::HashMap;
use std::io::Write;
use std::process::Command;

use report::Diagnostic;

use super::kernel::TAG_FILE;

/// One machine instruction.
#[derive(Clone, Debug)]
pub(super) struct Machine {
    /// With its guard and operands.
    pub text: String,
    pub guarded: bool,
    /// The opcode and its modifiers.
    pub words: Vec<String>,
    /// The line of the test's instruction that it was compiled from.
    pub tag: Option<usize>,
    /// Where control may go next.
    pub next: Vec<usize>,
}

pub(super) fn disassemble(cubin: &[u8]) -> Result<String, Diagnostic> {
    let failed =
        |cause: &dyn std::fmt::Display| Diagnostic::error(format!("cannot run nvdisasm: {cause}"));
    let program =
        toolchain::NVDISASM.find().map_err(|missing| Diagnostic::error(missing.to_string()))?;
    let mut file = tempfile::NamedTempFile::new().map_err(|cause| failed(&cause))?;
    file.write_all(cubin).map_err(|cause| failed(&cause))?;
    let output =
        Command::new(program).args(["--print-code", "--print-line-info"]).arg(file.path()).output();
    let output = output.map_err(|cause| failed(&cause))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(&String::from_utf8_lossy(&output.stderr).trim())),
    }
}

/// The instructions of a listing. A call is stepped over: only arithmetic and barriers become one.
pub(super) fn parse(listing: &str) -> Vec<Machine> {
    let (mut code, mut labels, mut tag) = (Vec::new(), HashMap::new(), None);
    for line in listing.lines().map(str::trim) {
        if let Some(place) = line.strip_prefix("//## File ") {
            let (file, line) = place.split_once(", line ").unwrap_or_default();
            let number = line
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .and_then(|digits| digits.parse().ok());
            tag = number.filter(|_| file.contains(TAG_FILE));
        } else if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, code.len());
        } else if let Some((_, text)) =
            line.strip_prefix("/*").and_then(|rest| rest.split_once("*/"))
        {
            let text = text.trim().trim_end_matches(';').trim_end();
            let guarded = text.starts_with('@');
            let opcode = text.split_whitespace().nth(usize::from(guarded)).unwrap_or_default();
            let words = opcode.split('.').map(str::to_owned).collect();
            code.push(Machine { text: text.to_owned(), guarded, words, tag, next: Vec::new() });
        }
    }
    let size = code.len();
    for (at, instruction) in code.iter_mut().enumerate() {
        let opcode = instruction.words[0].as_str();
        let jumps = ["BRA", "JMP", "BRX", "JMX"].contains(&opcode);
        // A branch with more operands than its label has a second condition among them.
        let diverges = instruction.words.iter().any(|word| word == "DIV" || word == "CONV");
        let always = !instruction.guarded && !diverges && !instruction.text.contains(',');
        let leaves = always && (jumps || ["EXIT", "RET", "BPT"].contains(&opcode));
        let named =
            instruction.text.split(['(', ')', ',', '"', ' ']).filter_map(|word| labels.get(word));
        let targets = named.copied().filter(|_| jumps);
        instruction.next = (!leaves)
            .then_some(at + 1)
            .into_iter()
            .chain(targets)
            .filter(|&next| next < size)
            .collect();
    }
    code
}
