//! `FILE+0xADDRESS`, as stacks print a function that has no name.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::{Term, starts};
use crate::internal::binary::{Binary, while_intact};
use crate::internal::names::demangle;
use crate::internal::symbols::locate::{Locator, as_typed};
use crate::internal::words::printable;

/// The files in which the term's offset is the address of a function. `None` if it is an offset into a function, which
/// is written the same way.
pub fn files(term: &Term, locator: &mut Locator) -> Result<Option<Vec<Arc<Binary>>>> {
    let Some((name, address)) = term.pattern.with_offset() else { return Ok(None) };
    // A Go name has the slashes of its package's path, but never starts with one.
    let is_path = name.starts_with(['/', '~']) || name.starts_with("./") || name.starts_with("../");
    let is_library = name.ends_with(".so") || name.contains(".so.");
    let has_name = |file: &Arc<Binary>| file.name() == name || file.path().file_name().is_some_and(|it| it == name);
    let mut files = match term.library {
        Some(library) => locator.find(as_typed(Path::new(library)).as_os_str())?,
        None => locator.files_in_reach()?,
    };
    let has_target = !files.is_empty();
    files.retain(has_name);
    if files.is_empty() && (is_path || is_library || !has_target) {
        match locator.find(as_typed(Path::new(name)).as_os_str()) {
            Ok(found) => files = found,
            Err(error) if is_path || is_library => return Err(error),
            Err(_) => {}
        }
    }
    let Some(first) = files.first() else { return Ok(None) };
    let typed = printable(&format!("{name}+{address:#x}")).into_owned();
    if let Some(other) = files.iter().find(|file| !is_same_build(file, first)) {
        let [first, other] = [first, other].map(|file| file.path().display());
        bail!("{typed} could be in {first} or in another build, {other}; give one process with -p");
    }
    if first.code_offset(address).is_none() {
        // A program can have a function of its own name.
        let mut is_function = false;
        first.for_each_symbol(|_| true, |symbol| is_function |= symbol.name == name);
        ensure!(
            is_function,
            "{typed} is outside the code of {}; give the address in the file, as funclat's stacks print it for this build",
            first.path().display()
        );
        return Ok(None);
    }
    while_intact(&[first], || check(first, address))?.map_err(|why| anyhow!("{typed} {}", printable(&why)))?;
    Ok(Some(files))
}

/// An address means the same in two files only if their code is the same.
fn is_same_build(file: &Binary, other: &Binary) -> bool {
    file.identity() == other.identity() || file.code_segments().eq(other.code_segments())
}

fn check(binary: &Binary, address: u64) -> Result<(), String> {
    let Some(symbol) = binary.symbol_covering(address) else { return starts::check(binary, address) };
    match address - symbol.address {
        0 => Ok(()),
        inside => {
            Err(format!("is {inside:#x} bytes into {}, and not its start; give that name", demangle(symbol.name)))
        }
    }
}

/// The name that stacks give the function at this address, if it has no symbol.
pub fn name(binary: &Binary, address: u64) -> Option<String> {
    binary.symbol_covering(address).is_none().then(|| format!("{}+{address:#x}", binary.name()))
}
